"""Weights in 4 or 8 bits, packed once for linear() and experts()."""

import math
import operator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from . import _libraries
from ._array import Array, stream_address
from ._layouts import Shape
from ._operation import Operation
from ._types import AnyArray, DType, Stream, dtype_name

Format: TypeAlias = Literal["int4", "int8", "mxfp4"]
Source: TypeAlias = Literal["plain", "gptq", "gptq_v2", "awq", "compressed_tensors", "mx_blocks"]
Gate: TypeAlias = Literal["concatenated", "interleaved"] | None

# The header of sass_templates/products/packed/layout.cuh.
_MAGIC, _VERSION, _HEADER_WORDS = 0x57505757, 1, 12
_DTYPES = ("float16", "bfloat16")
_GATES: tuple[Gate, ...] = (None, "concatenated", "interleaved")


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """What pack_weights() gives. `data` holds no pointers, so it can be saved or moved."""

    data: AnyArray
    shape: Shape  # (rows, k), or (experts, rows, k).
    format: Format
    dtype: str  # Of the activations.
    group: int
    gate: Gate
    reordered: bool

    @classmethod
    def from_data(cls, data: AnyArray, *, stream: Stream = None) -> Self:
        """Checks a `data` that was saved, and reads the rest from its header."""
        if dtype_name(data.dtype) != "int32" or len(data.shape) != 1:
            found = f"{dtype_name(data.dtype)} of the shape {tuple(data.shape)}"
            raise ValueError(f"data is {found}, but packed weights are a vector of int32")
        header = _on_host("data", data[:_HEADER_WORDS], stream).tolist()
        if len(header) < _HEADER_WORDS or header[0] != _MAGIC:
            raise ValueError("data does not hold packed weights")
        _, version, uneven, _, format, is_bf16, gate, reordered, experts, rows, k, group = header
        if version != _VERSION:
            raise ValueError(
                f"the weights were packed in version {version} of the layout, "
                f"but this library reads version {_VERSION}; pack them again"
            )
        if uneven or format not in range(3) or gate not in range(3) or is_bf16 not in range(2):
            raise ValueError(f"the header of the packed weights is damaged: {header}")
        name = get_args(Format)[format]
        group = 32 if name == "mxfp4" else group
        fields = {
            "experts": experts, "weight_rows": rows, "k": k, "type": "f16", "weights": name,
            "group": group, "source": "gptq" if reordered else "plain", "has_g_idx": reordered,
        }  # fmt: skip
        (words,) = _packer()._problem(fields).tensors["packed"][1]
        if data.shape[0] != words:
            raise ValueError(f"data has {data.shape[0]} words, but its header describes {words}")
        shape = (rows, k) if experts == 1 else (experts, rows, k)
        return cls(data, shape, name, _DTYPES[is_bf16], group, _GATES[gate], bool(reordered))

    @property
    def fields(self) -> dict[str, Any]:
        """What `linear` and `experts` must be told, besides the gate and the shape."""
        return {"weights": self.format, "group": self.group, "reordered": int(self.reordered)}

    def check(self, dtype: str, k: int, gate: Gate) -> None:
        """Refuses a product that they were not packed for."""
        if dtype != self.dtype:
            raise TypeError(f"x has the type {dtype}, but the weights were packed for {self.dtype}")
        if k != self.shape[-1]:
            raise ValueError(f"x has k = {k}, but the packed weights have the shape {self.shape}")
        if gate != self.gate:
            raise ValueError(f"gate is {gate!r}, but the weights were packed with {self.gate!r}")


def checked_gate(gate: object) -> Gate:
    """The operations' own word for no gate is accepted too."""
    if gate not in (*_GATES, "none"):
        raise ValueError(f"gate is {gate!r}, but must be None, 'concatenated' or 'interleaved'")
    return None if gate == "none" else gate  # type: ignore[return-value]


def pack_weights(
    weights: AnyArray,
    format: Format,
    *,
    source: Source = "plain",
    scales: AnyArray = None,
    zeros: AnyArray = None,
    g_idx: AnyArray = None,
    group: int | None = None,
    k: int | None = None,
    dtype: DType = None,
    gate: Gate = None,
    asymmetric: bool = False,
    stream: Stream = None,
) -> PackedWeights:
    """Packs a layer's weights on their device. With experts, every array has a first axis for them.

    weights     plain [rows, k], or a checkpoint's qweight, weight_packed or blocks
    scales, zeros, g_idx  as that checkpoint holds them
    group       how many weights share a scale, or -1 for a whole row. Integer checkpoints must say
    k           only if the checkpoint pads its rows
    dtype       of the activations; by default that of plain weights, or of the scales
    gate        where a gate's rows lie, for SwiGLU or GeGLU
    asymmetric  whether plain weights get zero points
    """
    for name, value, choices in (("format", format, Format), ("source", source, Source)):
        if value not in get_args(choices):
            raise ValueError(
                f"{name} is {value!r}, but must be one of {', '.join(get_args(choices))}"
            )
    if format not in _FORMATS[source]:
        held = " or ".join(_FORMATS[source])
        raise ValueError(f"format is {format}, but the source {source} holds {held}")
    given = {"scales": scales, "zeros": zeros, "g_idx": g_idx}
    for name, array in {"weights": weights, **given}.items():
        is_array = hasattr(array, "shape") and hasattr(array, "__getitem__")
        if not is_array and (array is not None or name == "weights"):
            raise TypeError(f"{name} is a {type(array).__name__}, but it must be an array")
    gate, is_mx = checked_gate(gate), source == "mx_blocks"
    if is_mx and scales is not None and tuple(weights.shape) == (*scales.shape, 16):
        weights = weights.reshape(*weights.shape[:-2], -1)
    if len(weights.shape) not in (2, 3):
        raise ValueError(
            f"weights has the shape {tuple(weights.shape)}, but must have 2 axes, or 3 for experts"
        )
    stack = tuple(weights.shape[:-2])
    word_codes = 2 if is_mx else 4 if format == "int8" else 8
    rows, most_k = _matrix_of(source, tuple(weights.shape[-2:]), word_codes)
    k = most_k if k is None else operator.index(k)
    padding = 31 if is_mx else 0 if source in ("plain", "awq") else word_codes - 1
    if not most_k - padding <= k <= most_k:
        raise ValueError(
            f"k is {k}, but {format} weights from {source} with the shape "
            f"{tuple(weights.shape)} have room for {most_k} in a row, and at most {padding} spare"
        )
    if source == "awq" and scales is not None and rows - 8 < scales.shape[-1] < rows:
        rows = scales.shape[-1]
    if group is None and source not in ("plain", "mx_blocks"):
        raise TypeError(f"the source {source} needs group, which is the checkpoint's group_size")
    group = (32 if format == "mxfp4" else 128) if group is None else k if group == -1 else group
    if min(rows, k, group) < 1:
        raise ValueError(
            f"there are {rows} rows of k = {k} in groups of {group}, but each must be at least 1"
        )

    wanted = _shapes_of(source, rows, k, math.ceil(k / group), math.ceil(rows / word_codes))
    for name, array in given.items():
        if array is None and name in _REQUIRED[source]:
            raise TypeError(f"the source {source} needs {name}")
        if array is not None and name not in wanted:
            raise TypeError(f"{name} is given, but the source {source} has none")
        if array is not None and tuple(array.shape) != stack + wanted[name]:
            raise ValueError(
                f"{name} has the shape {tuple(array.shape)}, but {format} weights from {source} "
                f"with {rows} rows of k = {k} in groups of {group} need {stack + wanted[name]}"
            )
    if g_idx is not None and _is_in_order(_on_host("g_idx", g_idx, stream), group):
        given["g_idx"] = None

    floats = weights if source == "plain" else scales
    dtype = dtype_name(floats.dtype if dtype is None else dtype)
    if dtype not in _DTYPES:
        raise TypeError(
            f"dtype is {dtype}, but it must name the activations' type, float16 or bfloat16"
        )
    if is_mx:
        arrays = {"blocks": weights, "exponents": scales}
    else:
        arrays = {"w" if source == "plain" else "codes": weights, **given}
    data = _packer()(
        **{name: x if stack else x[None] for name, x in arrays.items() if x is not None},
        weight_rows=rows, k=k, type=dtype, weights=format, source=source, gate=gate or "none",
        group=group, asymmetric=int(asymmetric), stream=stream,
    )  # fmt: skip
    reordered = given["g_idx"] is not None
    return PackedWeights(data, (*stack, rows, k), format, dtype, group, gate, reordered)


_FORMATS = {
    "plain": get_args(Format),
    **dict.fromkeys(["gptq", "gptq_v2", "compressed_tensors"], ("int4", "int8")),
    "awq": ("int4",),
    "mx_blocks": ("mxfp4",),
}
_REQUIRED = {
    "plain": [],
    **dict.fromkeys(["gptq", "gptq_v2", "awq"], ["scales", "zeros"]),
    **dict.fromkeys(["compressed_tensors", "mx_blocks"], ["scales"]),
}


@cache
def _packer() -> Operation:
    return Operation("pack_weights")


def _matrix_of(source: Source, shape: Shape, word_codes: int) -> tuple[int, int]:
    """The rows, and k."""
    outer, inner = shape
    if source in ("gptq", "gptq_v2"):
        return inner, outer * word_codes
    if source == "awq":
        return inner * word_codes, outer
    return outer, inner * (1 if source == "plain" else word_codes)


def _shapes_of(source: Source, rows: int, k: int, groups: int, row_words: int) -> dict[str, Shape]:
    if source == "plain":
        return {}
    if source == "mx_blocks":
        return {"scales": (rows, groups)}
    if source == "compressed_tensors":
        return {"scales": (rows, groups), "zeros": (row_words, groups), "g_idx": (k,)}
    return {"scales": (groups, rows), "zeros": (groups, row_words), "g_idx": (k,)}


def _is_in_order(g_idx: NDArray[Any], group: int) -> bool:
    """GPTQ saves a g_idx also without activation order, and then products need not reorder x."""
    in_order = np.arange(g_idx.shape[-1]) // group
    for each in g_idx.reshape(-1, len(in_order)):
        for number, size in enumerate(np.bincount(in_order)):
            if (found := np.count_nonzero(each == number)) != size:
                raise ValueError(
                    f"g_idx gives {found} columns to the group {number}, "
                    f"but with k = {len(in_order)} and group = {group} it must have {size}"
                )
    return bool((g_idx == in_order).all())


def _on_host(name: str, array: AnyArray, stream: Stream) -> NDArray[Any]:
    view = (
        array
        if isinstance(array, Array)
        else _libraries.view_of(name, array, stream_address(stream), False)
    )
    if view.device == _libraries.HOST:
        return np.asarray(array)
    return Array(view.address, view.dtype, view.shape, view.strides, view.device, view).get(stream)
