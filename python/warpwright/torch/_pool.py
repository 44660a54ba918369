"""torch.ops.warpwright.pool, which has modes and paddings that PyTorch's operators lack.

The layout is an argument, so a result's strides never depend on those that the compiler chooses
for the operands.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _pooling
from .._pooling import Mode
from .._windows import PerAxis, image_rank, per_axis
from ._registry import LIBRARY, refuse_forward_mode

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_SETTINGS = "int[] window, int[] stride, int[] padding, str mode, bool channels_last"


def pool(
    x: Tensor,
    window: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    mode: Mode = "max",
) -> Tensor:
    """Pools the 1 to 3 axes that follow the batch and the channels."""
    rank = image_rank(x.shape)
    extents = per_axis("window", window, rank, 1)
    strides = extents if stride is None else per_axis("stride", stride, rank, 1)
    pads = per_axis("padding", padding, rank, 0)
    channels_last = (
        x.ndim in _CHANNELS_LAST
        and not x.is_contiguous()
        and x.is_contiguous(memory_format=_CHANNELS_LAST[x.ndim])
    )
    return torch.ops.warpwright.pool(x, extents, strides, pads, mode, channels_last)


def _format(x: Tensor, channels_last: bool) -> Any:
    return _CHANNELS_LAST[x.ndim] if channels_last else torch.contiguous_format


def _empty(x: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    return torch.empty(
        shape, dtype=x.dtype, device=x.device, memory_format=_format(x, channels_last)
    )


def _allocate(x: Tensor, *settings: Any) -> Tensor:
    window, stride, padding, _, channels_last = settings
    axes = zip(x.shape[2:], window, stride, padding, strict=True)
    image = [(extent + 2 * pad - span) // step + 1 for extent, span, step, pad in axes]
    if any(extent < 1 for extent in image):
        raise ValueError(f"x has the shape {tuple(x.shape)}, too small for a window of {window}")
    return _empty(x, (*x.shape[:2], *image), channels_last)


def _allocate_gradient(x: Tensor, dy: Tensor, *settings: Any) -> Tensor:
    return _empty(x, x.shape, settings[-1])


def _run(function: Any, out: Tensor, tensors: Sequence[Tensor], settings: Sequence[Any]) -> Tensor:
    refuse_forward_mode("pool")
    window, stride, padding, mode, channels_last = settings
    dense = [each.contiguous(memory_format=_format(each, channels_last)) for each in tensors]
    function(*dense, window, mode=mode, stride=stride, padding=padding, out=out)
    return out


def _pool(x: Tensor, *settings: Any) -> Tensor:
    return _run(_pooling.pool, _allocate(x, *settings), [x], settings)


def _find_gradient(x: Tensor, dy: Tensor, *settings: Any) -> Tensor:
    return _run(_pooling.pool_gradient, _allocate_gradient(x, dy, *settings), [x, dy], settings)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.settings = inputs[1:]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    dx = torch.ops.warpwright.pool_gradient(*ctx.saved_tensors, dy, *ctx.settings)
    return dx, *[None] * len(ctx.settings)


def _refuse_second_order(*_: Any) -> None:
    raise NotImplementedError("warpwright.torch.pool has no second derivative")


LIBRARY.define(f"pool(Tensor x, {_SETTINGS}) -> Tensor")
LIBRARY.impl("pool", _pool, "CompositeExplicitAutograd")
torch.library.register_fake("warpwright::pool", _allocate, lib=LIBRARY)
torch.library.register_autograd("warpwright::pool", _backward, setup_context=_remember, lib=LIBRARY)

LIBRARY.define(f"pool_gradient(Tensor x, Tensor dy, {_SETTINGS}) -> Tensor")
LIBRARY.impl("pool_gradient", _find_gradient, "CompositeExplicitAutograd")
torch.library.register_fake("warpwright::pool_gradient", _allocate_gradient, lib=LIBRARY)
torch.library.register_autograd("warpwright::pool_gradient", _refuse_second_order, lib=LIBRARY)
