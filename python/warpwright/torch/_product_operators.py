"""torch.ops.warpwright.matmul and .linear. Their gradients are made of them, so they nest."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _products
from ._registry import define
from ._settings import precision

_Gradients = tuple[Tensor | None, ...]
_ops = torch.ops.warpwright


def _usable(tensor: Tensor) -> Tensor:
    """Copies only if neither rows nor columns are contiguous, as in the gradient of a sum."""
    if tensor.is_contiguous():
        return tensor
    if tensor.ndim >= 2:
        (rows, columns), (row_stride, column_stride) = tensor.shape[-2:], tensor.stride()[-2:]
        if (
            column_stride == 1
            and row_stride >= columns
            or row_stride == 1
            and column_stride >= rows
        ):
            return tensor
    return tensor.contiguous()


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _allocate_matmul(a: Tensor, b: Tensor) -> Tensor:
    batch = a.shape[:-2] if b.ndim == 2 else torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batch, a.shape[-2], b.shape[-1]))


def _matmul(out: Tensor, a: Tensor, b: Tensor) -> None:
    _products.matmul(_usable(a), _usable(b), precision=precision(a, "matmul"), out=out)


def _matmul_gradients(gradient: Tensor, needed: Sequence[bool], a: Tensor, b: Tensor) -> _Gradients:
    of_a = _ops.matmul(gradient, b.mT).sum_to_size(a.shape) if needed[0] else None
    if b.ndim == 2:
        a, gradient = _as_rows(a), _as_rows(gradient)
    return of_a, _ops.matmul(a.mT, gradient).sum_to_size(b.shape) if needed[1] else None


def _allocate_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


def _linear(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    bias = None if bias is None else bias.contiguous()
    _products.linear(_usable(x), _usable(weight), bias, precision=precision(x, "matmul"), out=out)


def _linear_gradients(
    gradient: Tensor, needed: Sequence[bool], x: Tensor, weight: Tensor, bias: Tensor | None
) -> _Gradients:
    rows = _as_rows(gradient)
    return (
        _ops.matmul(rows, weight).view(x.shape) if needed[0] else None,
        _ops.matmul(rows.mT, _as_rows(x)) if needed[1] else None,
        rows.sum(0) if needed[2] else None,
    )


define("matmul(Tensor a, Tensor b)", _allocate_matmul, _matmul, _matmul_gradients)
define(
    "linear(Tensor x, Tensor weight, Tensor? bias)", _allocate_linear, _linear, _linear_gradients
)
