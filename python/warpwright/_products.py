"""Matrix products."""

from typing import cast

from . import _native
from ._types import Activation, AnyArray, ArrayT, DType, Precision, Stream, dtype_name


def matmul(
    a: ArrayT,
    b: AnyArray,
    *,
    bias: AnyArray = None,
    activation: Activation = None,
    c: AnyArray = None,
    alpha: float | AnyArray = 1.0,
    beta: float | AnyArray = 1.0,
    scale_a: AnyArray = None,
    scale_b: AnyArray = None,
    c_after_activation: bool = False,
    sum_batch: bool = False,
    precision: Precision = None,
    batch_invariant: bool = False,
    fast_accumulation: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias), with NumPy's shapes.

    A matrix needs contiguous rows or columns; its batch axes may have any strides. `bias` has the
    shape (n,), or (m, 1) for a value a row. `c` may be `out`. A scale is one float32, or one for
    each row of `a` or column of `b`. `sum_batch` adds up the batch's products. `precision` lets
    float32 operands use the tensor cores.
    """
    result = _native.matmul(
        a, b, c, bias, out, alpha, beta, scale_a, scale_b, activation, precision,
        None if dtype is None else dtype_name(dtype), stream,
        False, c_after_activation, sum_batch, batch_invariant, fast_accumulation,
    )  # fmt: skip
    return cast(ArrayT, result)


def linear(
    x: ArrayT,
    weight: AnyArray,
    bias: AnyArray = None,
    *,
    activation: Activation = None,
    residual: AnyArray = None,
    precision: Precision = None,
    batch_invariant: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """activation(x @ weight.T + bias) + residual, for a `weight` of (outputs, inputs)."""
    result = _native.matmul(
        x, weight, residual, bias, out, 1.0, 1.0, None, None, activation, precision,
        None if dtype is None else dtype_name(dtype), stream,
        True, residual is not None and activation is not None, False, batch_invariant, False,
    )  # fmt: skip
    return cast(ArrayT, result)
