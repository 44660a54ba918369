"""Times attention beside cuDNN and FlashAttention-2, by the method of docs/measuring.md.

Both peers are reached through PyTorch, so all three run in one process, on the same data.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import torch
from racing import TYPES, Call, Timer, least_us, options_parser, read_shapes, run
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpwright as ww

# The peers' backward passes round as we do, but in another order.
MOST_DIFFERENCE = 0.02
PEERS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}


@dataclass(frozen=True)
class Shape:
    batch: int
    heads: int
    kv_heads: int
    q_len: int
    kv_len: int
    head_dim: int
    causal: int

    @property
    def is_decoding(self) -> bool:
        return self.q_len <= 16

    def operations(self, is_backward: bool) -> int:
        pairs = self.q_len * (self.q_len + 1) // 2 if self.causal else self.q_len * self.kv_len
        return (10 if is_backward else 4) * self.batch * self.heads * self.head_dim * pairs

    def least_bytes(self, is_backward: bool) -> int:
        rows = self.heads * self.q_len + self.kv_heads * self.kv_len
        return (8 if is_backward else 4) * self.batch * rows * self.head_dim

    def operands(self, dtype: torch.dtype) -> list[Tensor]:
        """q, k, v and the output's gradient."""
        queries, keys = (self.heads, self.q_len), (self.kv_heads, self.kv_len)
        shapes = [(self.batch, *each, self.head_dim) for each in (queries, keys, keys, queries)]
        return [torch.randn(shape, dtype=dtype) for shape in shapes]


def ours(shape: Shape, is_backward: bool, operands: Sequence[Tensor]) -> Call:
    q, k, v, gradient = operands
    causal = bool(shape.causal)
    if not is_backward:
        return lambda: [ww.attention(q, k, v, causal=causal)]
    o, lse = ww.attention(q, k, v, causal=causal, return_lse=True)
    return partial(ww.attention_gradient, q, k, v, o, lse, gradient, causal=causal)


def peer(
    name: str, is_folded: bool, shape: Shape, is_backward: bool, operands: Sequence[Tensor]
) -> Call:
    """Folding makes the heads that share a key head into the queries of one head."""
    if name == "flash2":  # In any other order of the axes, its backward pass copies.
        operands = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in operands]
    q, k, v, gradient = operands
    if is_folded:
        q = q.reshape(shape.batch, shape.kv_heads, -1, shape.head_dim)

    def attend(*inputs: Tensor) -> Tensor:
        with sdpa_kernel(PEERS[name]):
            return torch.nn.functional.scaled_dot_product_attention(
                *inputs, is_causal=bool(shape.causal), enable_gqa=q.shape[1] != k.shape[1]
            )

    if not is_backward:
        return lambda: [attend(q, k, v)]
    with torch.enable_grad():
        o = attend(*(each.detach().requires_grad_() for each in (q, k, v)))
    # The node alone runs in this thread's stream, with nothing of autograd's engine around it.
    assert "ScaledDotProduct" in o.grad_fn.name(), o.grad_fn.name()
    return lambda: o.grad_fn(gradient)[:3]


def contenders(
    shape: Shape, is_backward: bool, copies: Sequence[Sequence[Tensor]], peers: Sequence[str]
) -> Iterator[tuple[str, list[Call]]]:
    """Each has run once on every copy, and agrees with ours."""
    calls = [ours(shape, is_backward, each) for each in copies]
    expected = [call() for call in calls][-1]
    yield "ours", calls
    can_fold = shape.is_decoding and shape.heads != shape.kv_heads and not shape.causal
    for name in peers:
        for is_folded in (False, True) if can_fold else (False,):
            try:
                calls = [peer(name, is_folded, shape, is_backward, each) for each in copies]
                results = [call() for call in calls][-1]
            except RuntimeError as error:
                print(f"{name} does not run {shape}: {error}", file=sys.stderr)
                continue
            for mine, theirs in zip(expected, results, strict=True):
                difference = (mine.float() - theirs.reshape(mine.shape)).norm() / theirs.norm()
                if not difference <= MOST_DIFFERENCE:
                    sys.exit(f"we differ from {name} by {difference:.2g} on {shape}")
            yield name + (" folded" if is_folded else ""), calls


def measure(
    timer: Timer, shape: Shape, is_backward: bool, dtype: torch.dtype, peers: Sequence[str]
) -> dict[str, object]:
    operations, size = shape.operations(is_backward), shape.least_bytes(is_backward)
    floor_us = least_us(operations, size)
    copies, count = timer.rotation(size, floor_us)
    operands = [shape.operands(dtype) for _ in range(copies)]
    sides = dict(contenders(shape, is_backward, operands, peers))
    times = timer.times(sides, count)

    def fastest(prefix: str) -> str:
        names = [name for name in sides if name != "ours" and name.startswith(prefix)]
        return min(names, key=lambda name: times[name, True], default="")

    def us(name: str, is_apart: bool = True) -> str:
        return f"{times.get((name, is_apart), times[name, True]):.2f}" if name else ""

    rival = fastest("")
    return {
        "ours_us": us("ours"),
        "peer_us": us(rival),
        "floor_us": f"{floor_us:.2f}",
        "ratio": f"{times[rival, True] / times['ours', True]:.3f}" if rival else "",
        "tflops": f"{operations / times['ours', True] / 1e6:.1f}",
        "peer": rival,
        **{f"{name}_us": us(fastest(name)) for name in PEERS},
        "ours_chained_us": us("ours", False),
        "peer_chained_us": us(rival, False),
    }


def rows(options: argparse.Namespace) -> Iterator[dict[str, object]]:
    timer = Timer(options.rounds)
    for name in options.passes:
        for path in options.shapes:
            for shape in read_shapes(path, Shape):
                if name == "backward" and shape.is_decoding:
                    continue
                row = {"suite": path.stem, **asdict(shape), "pass": name, "dtype": options.dtype}
                dtype = TYPES[options.dtype]
                yield row | measure(timer, shape, name == "backward", dtype, options.peers)
                torch.cuda.empty_cache()


if __name__ == "__main__":
    parser = options_parser(__doc__, ["forward", "backward"])
    parser.add_argument("--dtype", choices=TYPES, default="bf16")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    run(parser, rows)
