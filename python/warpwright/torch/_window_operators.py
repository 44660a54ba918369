"""The three passes of a convolution, each with the other two as its gradients, and pooling.

The layout is an argument, so a result's strides never depend on those that the compiler chooses
for the operands.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _windows
from ._registry import define
from ._settings import get_max_error_growth, precision

_Gradients = tuple[Tensor | None, ...]
_Needed = Sequence[bool]
_Sizes = Sequence[int]
_ops = torch.ops.warpwright

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class _Geometry(NamedTuple):
    stride: _Sizes
    padding: _Sizes
    dilation: _Sizes
    groups: int
    channels_last: bool

    def keywords(self, out: Tensor) -> dict[str, Any]:
        chosen = dict(zip(self._fields[:-1], self, strict=False))
        allowed = {"precision": precision(out, "conv"), "max_error_growth": get_max_error_growth()}
        return {**chosen, **allowed, "out": out}


_GEOMETRY = "int[] stride, int[] padding, int[] dilation, int groups, bool channels_last"
_POOLING = "int[] window, int[] stride, int[] padding, str mode, bool channels_last"


def _format(rank: int, channels_last: bool) -> Any:
    return CHANNELS_LAST[rank] if channels_last else torch.contiguous_format


def _dense(channels_last: bool, *tensors: Tensor) -> list[Tensor]:
    return [each.contiguous(memory_format=_format(each.ndim, channels_last)) for each in tensors]


def _empty(like: Tensor, shape: _Sizes, channels_last: bool) -> Tensor:
    memory_format = _format(len(shape), channels_last)
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=memory_format)


def _output_image(x: Tensor, spans: _Sizes, stride: _Sizes, padding: _Sizes) -> list[int]:
    axes = zip(x.shape[2:], spans, stride, padding, strict=True)
    image = [(extent + 2 * pad - span) // step + 1 for extent, span, step, pad in axes]
    if any(extent < 1 for extent in image):
        raise ValueError(f"x has the shape {tuple(x.shape)}, too small for a window of {spans}")
    return image


def _channel_sums(gradient: Tensor) -> Tensor:
    return gradient.sum([0, *range(2, gradient.ndim)])


def _allocate_output(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    stride, padding, dilation, _, channels_last = rest
    spans = [step * (taps - 1) + 1 for step, taps in zip(dilation, weight.shape[2:], strict=True)]
    image = _output_image(x, spans, stride, padding)
    return _empty(x, (x.shape[0], weight.shape[0], *image), channels_last)


def _forward(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> None:
    geometry = _Geometry(*rest)
    x, weight = _dense(geometry.channels_last, x, weight)
    _windows.conv(x, weight, None if bias is None else bias.contiguous(), **geometry.keywords(out))


def _forward_gradients(
    gradient: Tensor, needed: _Needed, x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any
) -> _Gradients:
    (gradient,) = _dense(rest[-1], gradient)
    return (
        _ops.conv_input_gradient(gradient, weight, None, x.shape, *rest) if needed[0] else None,
        _ops.conv_filter_gradient(x, gradient, weight.shape, *rest) if needed[1] else None,
        _channel_sums(gradient) if needed[2] else None,
    )


def _allocate_input(y: Tensor, weight: Tensor, bias: object, shape: _Sizes, *rest: Any) -> Tensor:
    return _empty(y, shape, rest[-1])


def _input(
    out: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None, shape: _Sizes, *rest: Any
) -> None:
    geometry = _Geometry(*rest)
    y, weight = _dense(geometry.channels_last, y, weight)
    bias = None if bias is None else bias.contiguous()
    _windows.conv_input_gradient(y, weight, shape, bias, **geometry.keywords(out))


def _input_gradients(
    gradient: Tensor, needed: _Needed, y: Tensor, weight: Tensor, _: object, __: _Sizes, *rest: Any
) -> _Gradients:
    (gradient,) = _dense(rest[-1], gradient)
    return (
        _ops.conv(gradient, weight, None, *rest) if needed[0] else None,
        _ops.conv_filter_gradient(gradient, y, weight.shape, *rest) if needed[1] else None,
        _channel_sums(gradient) if needed[2] else None,
    )


def _allocate_filter(x: Tensor, y: Tensor, shape: _Sizes, *rest: Any) -> Tensor:
    return _empty(x, shape, rest[-1])


def _filter(out: Tensor, x: Tensor, y: Tensor, shape: _Sizes, *rest: Any) -> None:
    if x.shape[0] == 0:
        out.zero_()
        return
    geometry = _Geometry(*rest)
    x, y = _dense(geometry.channels_last, x, y)
    _windows.conv_filter_gradient(x, y, shape, **geometry.keywords(out))


def _filter_gradients(
    gradient: Tensor, needed: _Needed, x: Tensor, y: Tensor, _: _Sizes, *rest: Any
) -> _Gradients:
    return (
        _ops.conv_input_gradient(y, gradient, None, x.shape, *rest) if needed[0] else None,
        _ops.conv(x, gradient, None, *rest) if needed[1] else None,
    )


def _allocate_pooled(x: Tensor, window: _Sizes, stride: _Sizes, pad: _Sizes, *rest: Any) -> Tensor:
    return _empty(x, (*x.shape[:2], *_output_image(x, window, stride, pad)), rest[-1])


def _pool(out: Tensor, x: Tensor, *settings: Any) -> None:
    window, stride, padding, mode, channels_last = settings
    (x,) = _dense(channels_last, x)
    _windows.pool(x, window, mode=mode, stride=stride, padding=padding, out=out)


def _pool_gradients(gradient: Tensor, needed: _Needed, x: Tensor, *settings: Any) -> _Gradients:
    return (_ops.pool_gradient(x, gradient, *settings),)


def _allocate_unpooled(x: Tensor, y: Tensor, *settings: Any) -> Tensor:
    return _empty(x, x.shape, settings[-1])


def _unpool(out: Tensor, x: Tensor, y: Tensor, *settings: Any) -> None:
    window, stride, padding, mode, channels_last = settings
    x, y = _dense(channels_last, x, y)
    _windows.pool_gradient(x, y, window, mode=mode, stride=stride, padding=padding, out=out)


def _refuse(*_: Any) -> _Gradients:
    raise NotImplementedError("warpwright.torch.pool has no second derivative")


define(
    f"conv(Tensor x, Tensor weight, Tensor? bias, {_GEOMETRY})",
    _allocate_output, _forward, _forward_gradients,
)  # fmt: skip
define(
    f"conv_input_gradient(Tensor y, Tensor weight, Tensor? bias, SymInt[] shape, {_GEOMETRY})",
    _allocate_input, _input, _input_gradients,
)  # fmt: skip
define(
    f"conv_filter_gradient(Tensor x, Tensor y, SymInt[] shape, {_GEOMETRY})",
    _allocate_filter, _filter, _filter_gradients,
)  # fmt: skip
define(f"pool(Tensor x, {_POOLING})", _allocate_pooled, _pool, _pool_gradients, is_product=False)
define(
    f"pool_gradient(Tensor x, Tensor y, {_POOLING})",
    _allocate_unpooled,
    _unpool,
    _refuse,
    is_product=False,
)
