"""PyTorch's own functions, on our kernels whether or not enable() was called."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

from .._windows import PerAxis
from ._serving import served


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As torch.matmul."""
    if b.ndim == 1 and a.ndim > 0:  # PyTorch has other operators for vectors.
        return matmul(a, b[:, None]).squeeze(-1)
    if a.ndim == 1 and b.ndim > 1:
        return matmul(a[None], b).squeeze(-2)
    return served(torch.matmul, a, b)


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
    function = _for_weight(weight, (torch.conv1d, torch.conv2d, torch.conv3d))
    return served(function, x, weight, bias, stride, padding, dilation, groups)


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
    """As torch.nn.functional.conv_transpose1d, 2d or 3d, whichever the weight is for."""
    functions = torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d
    settings = stride, padding, output_padding, groups, dilation
    return served(_for_weight(weight, functions), x, weight, bias, *settings)


def _for_weight(weight: Tensor, by_rank: Sequence[Callable[..., Tensor]]) -> Callable[..., Tensor]:
    if not 3 <= weight.ndim <= 5:
        raise ValueError(f"weight has the shape {tuple(weight.shape)}, but it needs 3 to 5 axes")
    return by_rank[len(weight.shape) - 3]
