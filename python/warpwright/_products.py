"""Matrix products."""

from typing import cast

import numpy as np

from . import _native
from ._layers import Quantized, dense_layer
from ._packing import Gate, PackedWeights
from ._types import Activation, AnyArray, ArrayT, DType, Precision, Stream, dtype_name

_ALL_BITS = -1
_QUANTIZED = (PackedWeights, Quantized)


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
    stochastic_round: bool | int = False,
    random_seed: int | None = None,
    random_offset: int | AnyArray = 0,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias), with NumPy's shapes.

    A matrix needs contiguous rows or columns; its batch axes may have any strides. `bias` has the
    shape (n,), or (m, 1) for a value a row. `c` broadcasts, and may be `out`. A scale is one
    float32, or one for each row of `a` or column of `b`. `sum_batch` adds up the batch's products.
    `precision` lets float32 operands use the tensor cores. `stochastic_round` may be the bits of
    mantissa to keep; its random numbers are as for evaluate().
    """
    keeps_all = stochastic_round and isinstance(stochastic_round, bool | np.bool_)
    kept_bits = _ALL_BITS if keeps_all else int(stochastic_round)
    result = _native.matmul(
        a, b, c, bias, out, alpha, beta, scale_a, scale_b, activation, precision,
        None if dtype is None else dtype_name(dtype), stream,
        False, c_after_activation, sum_batch, batch_invariant, fast_accumulation,
        kept_bits, random_seed, random_offset,
    )  # fmt: skip
    return cast(ArrayT, result)


def linear(
    x: ArrayT,
    weight: AnyArray,
    bias: AnyArray = None,
    *,
    activation: Activation = None,
    gate: Gate = None,
    residual: AnyArray = None,
    precision: Precision = None,
    batch_invariant: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """activation(x @ weight.T + bias) + residual, for a `weight` of (outputs, inputs).

    With a `gate`, the weight and the bias have two rows for each output: the first half and the
    second, or the even rows and the odd. Their results g and u give activation(g) * u, which with
    "silu" is SwiGLU. The weight may also come from pack_weights() or quantize_weights().
    """
    if gate is not None or isinstance(weight, _QUANTIZED):
        if precision is not None or batch_invariant:
            raise ValueError("precision and batch_invariant are for plain weights without a gate")
        y = dense_layer(x, weight, bias, activation, gate, residual, dtype, out, stream)
        return cast(ArrayT, y)
    result = _native.matmul(
        x, weight, residual, bias, out, 1.0, 1.0, None, None, activation, precision,
        None if dtype is None else dtype_name(dtype), stream,
        True, residual is not None and activation is not None, False, batch_invariant, False,
        0, None, 0,
    )  # fmt: skip
    return cast(ArrayT, result)
