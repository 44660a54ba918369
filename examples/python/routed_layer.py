"""A mixture-of-experts layer, from routing to the weighted sum, as one CUDA graph.

    python3 routed_layer.py [--weights plain|int4|e4m3_block]

No step waits for the host, so each replay routes its own tokens. With WARPWRIGHT_DEVICE=emulator,
the same function runs on the CPU, without a graph.
"""

import argparse
import os
import sys
from functools import partial
from typing import Any

import torch
from torch import Tensor

import warpwright as ww

# Of the result, against float32 with the weights as they were before rounding.
MOST_ERROR = {"plain": 0.01, "e4m3_block": 0.1, "int4": 0.3}


def routed_layer(x: Tensor, router: Tensor, gate_up: Any, down: Any, top: int) -> Tensor:
    shares, choices = ww.linear(x, router, dtype="float32").softmax(-1).topk(top)
    # Sorting the choices by expert makes each expert's rows a run.
    experts, order = choices.flatten().sort(stable=True)
    ends = torch.searchsorted(experts, torch.arange(len(router)), right=True, out_int32=True)
    tokens = (order // top).int()

    hidden = ww.experts(x, gate_up, ends, gather=tokens, gate="concatenated", activation="silu")
    rows = ww.experts(hidden, down, ends)
    by_token = rows[order.argsort()].unflatten(0, (-1, top))
    return (by_token * shares[..., None]).sum(1).to(x.dtype)


def expert_by_expert(x: Tensor, router: Tensor, gate_up: Tensor, down: Tensor, top: int) -> Tensor:
    shares, choices = ww.linear(x, router, dtype="float32").softmax(-1).topk(top)
    y = torch.zeros(x.shape)
    for expert in range(len(router)):
        gate, up = (x.float() @ gate_up[expert].float().T).chunk(2, -1)
        share = (shares * (choices == expert)).sum(-1, keepdim=True)
        y += share * (torch.nn.functional.silu(gate) * up) @ down[expert].float().T
    return y


def stored(weights: Tensor, format: str, gate: Any = None) -> Any:
    if format == "int4":
        return ww.pack_weights(weights, "int4", gate=gate)
    return weights if format == "plain" else ww.quantize_weights(weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", choices=MOST_ERROR, default="plain")
    for name, default in {"tokens": 512, "experts": 32, "top": 4, "width": 2048}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    has_gpu = os.environ.get("WARPWRIGHT_DEVICE") != "emulator"
    torch.set_default_device("cuda" if has_gpu else "cpu")
    torch.manual_seed(0)

    def random(*shape: int) -> Tensor:
        return (torch.randn(shape) * shape[-1] ** -0.5).bfloat16()

    count, width = options.experts, options.width
    x, router = torch.zeros(options.tokens, width).bfloat16(), random(count, width)
    gate_up, down = random(count, width, width), random(count, width, width // 2)
    weights = stored(gate_up, options.weights, "concatenated"), stored(down, options.weights)
    layer = partial(routed_layer, x, router, *weights, options.top)
    if has_gpu:
        layer()  # PyTorch sets its kernels up in their first call.
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = layer()

    for _ in range(2):
        x.normal_()
        if has_gpu:
            graph.replay()
        else:
            y = layer()
        expected = expert_by_expert(x, router, gate_up, down, options.top)
        error = float((y - expected).norm() / expected.norm())
        print(f"relative error {error:.4f}")
        if not error < MOST_ERROR[options.weights]:
            sys.exit("that is too large")


if __name__ == "__main__":
    main()
