"""The operators with the conveniences of torch.nn.functional: autocast, vectors, defaults."""

from typing import Literal

import torch
from torch import Tensor

from .._windows import Mode, PerAxis, image_rank, per_axis
from . import _product_operators, _window_operators  # noqa: F401 (they define torch.ops.warpwright)

_ops = torch.ops.warpwright


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As torch.matmul."""
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"a has {a.ndim} axes and b has {b.ndim}, but each needs at least one")
    a, b = autocast(a), autocast(b)
    result = _ops.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    result = result.squeeze(-2) if a.ndim == 1 else result
    return result.squeeze(-1) if b.ndim == 1 else result


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch.nn.functional.linear."""
    if bias is not None and (weight.ndim == 1 or bias.shape != weight.shape[:1]):
        return linear(x, weight).add_(bias)  # In place, so that it cannot widen the result.
    if weight.ndim == 1:
        return matmul(x, weight)
    return _ops.linear(autocast(x), autocast(weight), autocast(bias))


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | Literal["same", "valid"] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As torch.nn.functional.conv1d, conv2d or conv3d, whichever the weight is for."""
    if x.ndim == weight.ndim - 1:
        return conv(x[None], weight, bias, stride, padding, dilation, groups)[0]
    if isinstance(padding, str):
        x, padding = _named_padding(padding, x, weight, stride, dilation)
    geometry = _geometry(x, weight, stride, padding, dilation)
    tensors = autocast(x), autocast(weight), autocast(bias)
    return _ops.conv(*tensors, *geometry, groups, _is_channels_last(x) or _is_channels_last(weight))


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As torch.nn.functional.conv_transpose1d, 2d or 3d, but `output_padding` is below `stride`."""
    if x.ndim == weight.ndim - 1:
        settings = stride, padding, output_padding, groups, dilation
        return conv_transpose(x[None], weight, bias, *settings)[0]
    strides, pads, dilations = geometry = _geometry(x, weight, stride, padding, dilation)
    shape = [x.shape[0], weight.shape[1] * groups]
    for axis, extra in enumerate(_per_axis("output_padding", output_padding, x, least=0)):
        if extra >= strides[axis]:
            raise ValueError(f"output_padding is {output_padding}, but must be below the stride")
        span = dilations[axis] * (weight.shape[2 + axis] - 1) + 1
        shape.append((x.shape[2 + axis] - 1) * strides[axis] - 2 * pads[axis] + span + extra)
    tensors = autocast(x), autocast(weight), autocast(bias)
    channels_last = _is_channels_last(x) or _is_channels_last(weight)
    return _ops.conv_input_gradient(*tensors, shape, *geometry, groups, channels_last)


def pool(
    x: Tensor,
    window: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    mode: Mode = "max",
) -> Tensor:
    """Pools the 1 to 3 axes that follow the batch and the channels."""
    extents = _per_axis("window", window, x)
    strides = extents if stride is None else _per_axis("stride", stride, x)
    pads = _per_axis("padding", padding, x, least=0)
    return _ops.pool(x, extents, strides, pads, mode, _is_channels_last(x))


def autocast(tensor: Tensor | None) -> Tensor:
    if tensor is None or tensor.is_meta or not torch.is_autocast_enabled(tensor.device.type):
        return tensor
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if eligible else tensor


def _is_channels_last(tensor: Tensor) -> bool:
    memory_format = _window_operators.CHANNELS_LAST.get(tensor.ndim)
    if memory_format is None or tensor.is_contiguous():
        return False
    return bool(tensor.is_contiguous(memory_format=memory_format))


def _named_padding(
    name: str, x: Tensor, weight: Tensor, stride: PerAxis, dilation: PerAxis
) -> tuple[Tensor, PerAxis]:
    """The kernels pad both ends alike, so an odd amount costs a copy of x."""
    if name == "valid":
        return x, 0
    strides, _, dilations = _geometry(x, weight, stride, 0, dilation)
    if name != "same" or max(strides) > 1:
        raise ValueError(f"padding is {name!r}, but must be 'valid', or 'same' with a stride of 1")
    totals = [step * (taps - 1) for step, taps in zip(dilations, weight.shape[2:], strict=True)]
    if any(total % 2 for total in totals):
        x = torch.nn.functional.pad(x, [side for total in totals[::-1] for side in (0, total % 2)])
    return x, [total // 2 for total in totals]


def _geometry(
    x: Tensor, weight: Tensor, stride: PerAxis, padding: PerAxis, dilation: PerAxis
) -> list[list[int]]:
    if x.ndim != weight.ndim:
        raise ValueError(
            f"x has the shape {tuple(x.shape)}, but it needs {weight.ndim} axes, like weight"
        )
    pads = _per_axis("padding", padding, x, least=0)
    return [_per_axis("stride", stride, x), pads, _per_axis("dilation", dilation, x)]


def _per_axis(name: str, given: PerAxis, x: Tensor, least: int = 1) -> list[int]:
    return list(per_axis(name, given, image_rank(x.shape), least))
