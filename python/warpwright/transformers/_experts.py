"""The function for transformers' experts interface, and its two operators."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import activations
from transformers.integrations import moe

from .. import _layers
from ._operands import obstacle, product_type

_MOST_EXPERTS = 1024
_ACTIVATIONS = {
    nn.ReLU: "relu",
    nn.SiLU: "silu",
    activations.SiLUActivation: "silu",
    activations.GELUActivation: "gelu_exact",
    activations.GELUTanh: "gelu",
    activations.NewGELUActivation: "gelu",
}


def apply_experts(module: Any, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """x is [tokens, hidden]. The others are [tokens, top_k]: a token's experts and their weights.

    An expert's number that the module lacks, as under expert parallelism, adds nothing.
    """
    first = "gate_up_proj" if module.has_gate else "up_proj"
    experts, dtype = len(module.down_proj), product_type(x)
    if obstacle(x) or experts > _MOST_EXPERTS:
        return moe.grouped_mm_experts_forward(module, x, chosen, shares)

    owners, order = chosen.flatten().sort(stable=True)
    numbers = torch.arange(experts, device=x.device)
    ends = torch.searchsorted(owners, numbers, right=True, out_int32=True)
    tokens = order // chosen.shape[1]
    learns = torch.is_grad_enabled() and any(
        each.requires_grad for each in (x, *module.parameters(), module.down_proj)
    )
    can_fuse = not learns and not module.is_transposed

    def project(name: str, rows: Tensor, gather: Tensor | None = None, *epilogue: str) -> Tensor:
        rows, weights = rows.to(dtype), getattr(module, name).to(dtype)
        bias = getattr(module, f"{name}_bias").to(dtype) if module.has_bias else None
        if can_fuse:
            gather = None if gather is None else gather.int()
            return _fused(rows, weights, ends, bias, gather, *epilogue)
        y = _grouped(rows if gather is None else rows[gather], weights, ends, module.is_transposed)
        if bias is None:
            return y
        return y + nn.functional.pad(bias, (0, 0, 0, 1))[owners.clamp(max=experts)]

    if can_fuse and (epilogue := _epilogue_of(module)):
        hidden = project(first, x, tokens, *epilogue)
    else:
        hidden = project(first, x, tokens)
        hidden = module._apply_gate(hidden) if module.has_gate else module.act_fn(hidden)
    y = project("down_proj", hidden)
    if getattr(module, "has_post_expert_norm", False):
        y = module._apply_post_expert_norm(y, owners.clamp(max=experts - 1))
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (y[places.view_as(chosen)] * shares[..., None]).sum(1).to(x.dtype)


def _epilogue_of(module: Any) -> tuple[str, str] | None:
    """The activation and the gate, if the kernels have the module's."""
    activation = _ACTIVATIONS.get(type(getattr(module, "act_fn", None)))
    if activation is None or not module.has_gate:
        return None if activation is None else (activation, "none")
    # The default takes the halves of a row, whatever is_concatenated says.
    is_usual = getattr(module._apply_gate, "__func__", None) is moe._default_apply_gate
    return (activation, "concatenated") if is_usual else None


@torch.library.custom_op("warpwright::fused_experts", mutates_args=())
def _fused(
    x: Tensor,
    weights: Tensor,
    ends: Tensor,
    bias: Tensor | None,
    gather: Tensor | None,
    activation: str = "none",
    gate: str = "none",
) -> Tensor:
    epilogue: dict[str, Any] = {"activation": activation, "gate": None if gate == "none" else gate}
    bias = None if bias is None else bias.contiguous()
    return _layers.experts(
        x.contiguous(), weights.contiguous(), ends, bias, gather=gather, **epilogue
    )


@_fused.register_fake
def _allocate_fused(
    x: Tensor,
    weights: Tensor,
    ends: Tensor,
    bias: Tensor | None,
    gather: Tensor | None,
    activation: str = "none",
    gate: str = "none",
) -> Tensor:
    rows = (x if gather is None else gather).shape[0]
    return x.new_empty(rows, weights.shape[1] // (1 if gate == "none" else 2))


@torch.library.custom_op("warpwright::experts", mutates_args=())
def _grouped(x: Tensor, weights: Tensor, ends: Tensor, is_transposed: bool) -> Tensor:
    """Weights of [experts, k, n] make the product that is otherwise the input's gradient."""
    multiply: Any = _layers.experts_input_gradient if is_transposed else _layers.experts
    return multiply(x.contiguous(), weights.contiguous(), ends)


@_grouped.register_fake
def _allocate_grouped(x: Tensor, weights: Tensor, ends: Tensor, is_transposed: bool) -> Tensor:
    return x.new_empty(x.shape[0], weights.shape[2 if is_transposed else 1])


@torch.library.custom_op("warpwright::experts_weight_gradient", mutates_args=())
def _weight_gradient(x: Tensor, y_gradient: Tensor, ends: Tensor) -> Tensor:
    return _layers.experts_weight_gradient(x.contiguous(), y_gradient.contiguous(), ends)


@_weight_gradient.register_fake
def _allocate_weight_gradient(x: Tensor, y_gradient: Tensor, ends: Tensor) -> Tensor:
    return x.new_empty(ends.shape[0], y_gradient.shape[1], x.shape[1])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weights, ends, ctx.is_transposed = inputs
    ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weights, ends)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (x, weights, ends), needed = ctx.saved_tensors, ctx.needs_input_grad
    factors = (gradient, x) if ctx.is_transposed else (x, gradient)
    of_x = _grouped(gradient, weights, ends, not ctx.is_transposed) if needed[0] else None
    return of_x, _weight_gradient(*factors, ends) if needed[1] else None, None, None


_grouped.register_autograd(_backward, setup_context=_remember)
