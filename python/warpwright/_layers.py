"""Language models' layers: gates, quantized weights and experts. docs/linear.md defines them."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from ._operation import Operation
from ._packing import Gate, PackedWeights, checked_gate
from ._types import Activation, AnyArray, DType, Stream, dtype_name

_operation = cache(Operation)


@dataclass(frozen=True, eq=False)
class Quantized:
    """e4m3 values, with a float32 scale for each block of them.

    The scales of activations [rows, k] are [k / 128, rows]. Those of weights [..., n, k] are
    [..., n / 128, k / 128], as a checkpoint's weight_scale_inv is, or else [..., n, k / 128].
    """

    values: AnyArray
    scales: AnyArray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)


# Their scales are each other's transposes, so the shapes cannot always tell these two apart.
class _Activations(Quantized):
    pass


class _Weights(Quantized):
    pass


def quantize(x: AnyArray, *, stream: Stream = None) -> Quantized:
    """Activations, with a scale for each 128 elements of a row."""
    values, scales = _operation("quantize")(x=_as_matrix("x", x)[None], stream=stream)
    return _Activations(values.reshape(tuple(x.shape)), scales)


def quantize_weights(
    weights: AnyArray, *, scale_rows: Literal[128, 1] = 128, stream: Stream = None
) -> Quantized:
    """A matrix, or one for each expert, with a scale for each `scale_rows` x 128 elements."""
    is_matrix = len(_shape_of("weights", weights)) == 2
    values, scales = _operation("quantize")(
        x=weights[None] if is_matrix else weights,
        operand="weights", scale_rows=scale_rows, stream=stream,
    )  # fmt: skip
    return _Weights(values[0], scales[0]) if is_matrix else _Weights(values, scales)


def dense_layer(
    x: AnyArray, weight: AnyArray, bias: AnyArray, activation: Activation, gate: Gate,
    residual: AnyArray, dtype: DType, out: AnyArray, stream: Stream,
) -> Any:  # fmt: skip
    """What linear() does with a gate or with quantized weights."""
    leading = _shape_of("x", x)[:-1]
    arguments = _factors(x, weight, 2, activation, gate, dtype, stream)
    shape = (*leading, arguments["n"])
    for name, array in (("residual", residual), ("out", out)):
        if array is not None and _shape_of(name, array) != shape:
            raise ValueError(
                f"{name} has the shape {tuple(array.shape)}, but the result has {shape}"
            )
    if out is not None and len(shape) != 2:  # Reshaping it might make a copy.
        raise ValueError(f"x has the shape {tuple(x.shape)}, but with out it must be a matrix")
    if residual is not None:
        arguments["residual"] = _as_matrix("residual", residual)
    y = _operation("linear")(**arguments, bias=bias, y=out, stream=stream)
    return y if len(shape) == 2 else y.reshape(shape)


def experts(
    x: AnyArray,
    weights: AnyArray,
    ends: AnyArray,
    bias: AnyArray = None,
    *,
    activation: Activation = None,
    gate: Gate = None,
    gather: AnyArray = None,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """linear() for groups of rows: those from ends[e - 1] to ends[e] meet weights[e] and bias[e].

    `ends` is int32 and stays on the device. With `gather`, row i is row gather[i] of x. Rows past
    the last end are not read, and give zeros.
    """
    if len(_shape_of("x", x)) != 2:
        raise ValueError(f"x has the shape {tuple(x.shape)}, but its axes are [rows, k]")
    return _operation("experts")(
        **_factors(x, weights, 3, activation, gate, dtype, stream), **_rows(x, gather),
        ends=ends, bias=bias, y=out, stream=stream,
    )  # fmt: skip


def experts_input_gradient(
    y_gradient: AnyArray,
    weights: AnyArray,
    ends: AnyArray,
    *,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """The gradient of the rows that experts() multiplied: after gathering, if it gathered."""
    k = _shape_of("weights", weights)[-1]
    return _operation("experts")(
        pass_="input_gradient", dy=y_gradient, w=weights, k=k, ends=ends, dx=out, stream=stream
    )


def experts_weight_gradient(
    x: AnyArray,
    y_gradient: AnyArray,
    ends: AnyArray,
    *,
    gather: AnyArray = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> Any:
    """[experts, n, k]. That of an expert without rows is zero."""
    return _operation("experts")(
        pass_="weight_gradient", x=x, dy=y_gradient, **_rows(x, gather),
        ends=ends, dw=out, stream=stream,
    )  # fmt: skip


def _rows(x: AnyArray, gather: AnyArray) -> dict[str, Any]:
    count = _shape_of("x", x)[0]
    return {"rows": count} if gather is None else {"gather": gather, "tokens": count}


def _factors(
    x: AnyArray, weights: AnyArray, rank: int, activation: Activation, gate: Gate,
    dtype: DType, stream: Stream,
) -> dict[str, Any]:  # fmt: skip
    """The keywords that both operations take for x, the weights and the epilogue."""
    shape, gate = _shape_of("weights", weights), checked_gate(gate)
    is_packed = isinstance(weights, PackedWeights)
    if len(shape) != rank and not (
        is_packed and len(shape) < rank
    ):  # One expert packs as a matrix.
        axes = "[experts, n, k]" if rank == 3 else "[n, k]"
        raise ValueError(f"the weights have the shape {shape}, but their axes are {axes}")
    rows = shape[-2]
    if gate is not None and rows % 2:
        raise ValueError(f"the weights have {rows} rows, but a gate needs them in pairs")
    arguments = {"n": rows // 2 if gate else rows, "activation": activation, "gate": gate}

    if isinstance(x, _Weights) or isinstance(weights, _Activations):
        raise TypeError("quantize() is for x, and quantize_weights() for the weights")
    if isinstance(weights, Quantized):
        if not isinstance(x, Quantized):
            dtype, x = x.dtype if dtype is None else dtype, quantize(x, stream=stream)
        is_by_rows = _shape_of("weights.scales", weights.scales)[-2:-1] == (rows,) and rows > 1
        return arguments | {
            "x": _as_matrix("x", x.values), "x_scales": x.scales,
            "w": weights.values, "w_scales": weights.scales, "scale_rows": 1 if is_by_rows else 128,
            "weights": "e4m3_block", "type": "bf16" if dtype is None else dtype,
        }  # fmt: skip
    if isinstance(x, Quantized):
        raise TypeError("x is Quantized, so the weights must be too")
    if dtype is not None and dtype_name(dtype) != dtype_name(x.dtype):
        raise TypeError(f"dtype is {dtype_name(dtype)}, but here it must be x's {x.dtype}")
    arguments |= {"x": _as_matrix("x", x), "type": x.dtype}
    if not is_packed:
        return arguments | {"w": weights}
    weights.check(dtype_name(x.dtype), x.shape[-1], gate)
    if rank == 3:
        arguments["experts"] = math.prod(shape[:-2])
    return arguments | {"packed": weights.data, **weights.fields}


def _shape_of(name: str, array: AnyArray) -> tuple[int, ...]:
    if not getattr(array, "shape", None):
        raise TypeError(f"{name} is a {type(array).__name__}, but it must be an array with axes")
    return tuple(array.shape)


def _as_matrix(name: str, array: AnyArray) -> AnyArray:
    *leading, columns = _shape_of(name, array)
    return array if len(leading) == 1 else array.reshape(math.prod(leading), columns)
