"""The fused linear layer.

torch.ops.warpwright.linear.detached is the kernel, which python/native/torch/linear.cpp serves.
The default overload adds autograd to it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import register_flop_formula

from .._packing import Gate
from .._types import Activation
from ._registry import LIBRARY, autocast, is_in_forward_mode
from ._serving import install, served

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda z: z,
    "relu": torch.relu,
    "gelu": partial(nn.functional.gelu, approximate="tanh"),
    "gelu_exact": nn.functional.gelu,
    "silu": nn.functional.silu,
}
_GATES = "none", "concatenated", "interleaved"
_SCHEMA = (
    '(Tensor x, Tensor weight, Tensor? bias=None, Tensor? residual=None, str activation="none", '
    'str gate="none") -> Tensor'
)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation = None,
    gate: Gate = None,
    residual: Tensor | None = None,
) -> Tensor:
    """activation(x @ weight.T + bias) + residual, as warpwright.linear() but with autograd.

    Without the keywords it is torch.nn.functional.linear.
    """
    names = activation or "none", gate or "none"
    tensors = [each for each in (x, weight, bias, residual) if each is not None]
    fuses = activation is not None or gate is not None or residual is not None
    # Subclasses such as DTensor, and torch.func, have rules only for PyTorch's own operators.
    is_plain = all(type(each) in (Tensor, nn.Parameter) for each in tensors)
    if fuses and is_plain and not torch._C._are_functorch_transforms_active():
        return torch.ops.warpwright.linear(x, weight, bias, residual, *names)
    return served(_unfused, x, weight, bias, residual, *names)


def _finish(z: Tensor, residual: Tensor | None, activation: str, gate: str) -> Tensor:
    for name, value, known in (("activation", activation, _ACTIVATIONS), ("gate", gate, _GATES)):
        if value not in known:
            raise ValueError(f"{name} is {value!r}, but it must be one of {', '.join(known)}")
    if gate == "none":
        y = _ACTIVATIONS[activation](z)
    elif z.shape[-1] % 2:
        raise ValueError(f"weight has {z.shape[-1]} rows, but a gate takes two for each output")
    else:
        opener, up = z.chunk(2, -1) if gate == "concatenated" else (z[..., ::2], z[..., 1::2])
        y = _ACTIVATIONS[activation](opener) * up
    return y if residual is None else y + residual


def _unfused(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str = "none",
    gate: str = "none",
) -> Tensor:
    return _finish(nn.functional.linear(x, weight, bias), residual, activation, gate)


def _fall_back(*arguments: Any) -> Tensor:
    """The kernel never follows autocast, so this must not."""
    with torch._C._DisableAutocast():
        return _unfused(*arguments).contiguous()


def _with_autograd(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str = "none",
    gate: str = "none",
) -> Tensor:
    x, weight, bias = autocast(x), autocast(weight), autocast(bias)
    tensors = x, weight, bias, residual
    if is_in_forward_mode() or weight.ndim != 2 or (bias is not None and bias.ndim != 1):
        return _unfused(*tensors, activation, gate)
    if not (torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)):
        return torch.ops.warpwright.linear.detached(*tensors, activation, gate)
    if residual is None and (activation, gate) == ("relu", "none"):
        return _Layer.apply(*tensors, activation)
    fits = residual is not None and residual.shape == (*x.shape[:-1], weight.shape[0])
    if fits and activation == gate == "none":
        return _Layer.apply(*tensors, activation)
    # The backward pass needs the sums before the activation, which cost less to keep than to redo.
    return _finish(_Layer.apply(x, weight, bias, None, "none"), residual, activation, gate)


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


class _Layer(torch.autograd.Function):
    """With either a residual or a ReLU, whose slope follows from the result."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, name: str
    ) -> Tensor:
        y = torch.ops.warpwright.linear.detached(x, weight, bias, residual, name)
        for_x, for_weight = ctx.needs_input_grad[:2]
        kept = x if for_weight else None, weight if for_x else None, y if name == "relu" else None
        ctx.save_for_backward(*kept)
        ctx.dtype = x.dtype  # A residual may widen the result.
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        dz = dy.to(ctx.dtype) if y is None else torch.ops.aten.threshold_backward(dy, y, 0)
        for_x, for_weight, for_bias, for_residual, _ = ctx.needs_input_grad
        return (
            _with_autograd(dz, weight.T) if for_x else None,
            _with_autograd(_as_rows(dz).T, _as_rows(x).T) if for_weight else None,
            _as_rows(dz).sum(0) if for_bias else None,
            dy if for_residual else None,
            None,
        )


def _count_operations(x_shape: Any, weight_shape: Any, *_: Any, **__: Any) -> Any:
    return 2 * math.prod(x_shape[:-1]) * math.prod(weight_shape)


LIBRARY.define(f"linear{_SCHEMA}")
LIBRARY.impl("linear", _with_autograd, "CompositeImplicitAutograd")
LIBRARY.define(f"linear.detached{_SCHEMA}")
LIBRARY.impl("linear.detached", _fall_back, "CompositeExplicitAutograd")
torch.library.register_fake("warpwright::linear.detached", _fall_back, lib=LIBRARY)
register_flop_formula(torch.ops.warpwright.linear)(_count_operations)
install("warpwright")
