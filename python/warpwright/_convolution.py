"""Convolution, in its three passes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import cast

from . import _libraries, _native
from ._layouts import (
    Layout,
    Placed,
    Shape,
    Storage,
    find_storage,
    from_standard,
    to_standard,
)
from ._padding import Frozen, Padding, Slide, frozen_padding, pads_of
from ._types import Activation, AnyArray, ArrayT, DType, Precision, Stream, dtype_name
from ._windows import (
    PerAxis,
    common_rank,
    common_type,
    frozen_axes,
    per_axis,
    placements_of,
    require_shapes,
)

# For each ww_pass, the tensor that the result is shaped like.
_RESULTS = ("output_gradient", "x", "filter")
_FORWARD, _INPUT_GRADIENT, _FILTER_GRADIENT = range(3)
# Arguments' names, for errors.
_SHAPES = ("", "input_shape", "filter_shape")


def conv(
    x: ArrayT,
    filter: AnyArray,
    bias: AnyArray = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: Layout = "channels_first",
    activation: Activation = None,
    addend: AnyArray = None,
    alpha: float | AnyArray = 1.0,
    beta: float | AnyArray = 1.0,
    precision: Precision = None,
    max_error_growth: float = 1,
    direct_only: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """activation(alpha * correlation + beta * addend + bias), over one, two or three axes.

    `layout` names the order of the axes in the arrays' shapes. Their memory may be in any one of
    the three layouts, and the result's is in the same. `addend` may be `out`.

    `padding` gives each axis a number for both ends, or a pair (before, after). With "same", the
    output's extents are the input's over the stride, rounded up, and an odd zero goes after the
    input; with "same_lower" it goes before.

    The sum is direct. A `max_error_growth` above 1 allows Winograd's method, with up to that many
    times the rounding error; an outlier, Inf or NaN then reaches outputs beyond its own windows.
    `direct_only` overrides it.
    """
    result = _convolve(
        _FORWARD, {"x": x, "filter": filter}, None, (stride, padding, dilation, groups), layout,
        bias, activation, addend, alpha, beta, precision,
        error_growth_bound(max_error_growth, direct_only), dtype, out, stream,
    )  # fmt: skip
    return cast(ArrayT, result)


def conv_input_gradient(
    output_gradient: ArrayT,
    filter: AnyArray,
    input_shape: Sequence[int],
    bias: AnyArray = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: Layout = "channels_first",
    activation: Activation = None,
    addend: AnyArray = None,
    alpha: float | AnyArray = 1.0,
    beta: float | AnyArray = 1.0,
    precision: Precision = None,
    max_error_growth: float = 1,
    direct_only: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """The gradient of conv() for its `x`, which is also a transposed convolution.

    `input_shape` may exceed what the windows span by an output padding, which along each axis is
    less than the stride or the dilation.
    """
    result = _convolve(
        _INPUT_GRADIENT, {"output_gradient": output_gradient, "filter": filter}, input_shape,
        (stride, padding, dilation, groups), layout,
        bias, activation, addend, alpha, beta, precision,
        error_growth_bound(max_error_growth, direct_only), dtype, out, stream,
    )  # fmt: skip
    return cast(ArrayT, result)


def conv_filter_gradient(
    x: ArrayT,
    output_gradient: AnyArray,
    filter_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: Layout = "channels_first",
    addend: AnyArray = None,
    alpha: float | AnyArray = 1.0,
    beta: float | AnyArray = 1.0,
    precision: Precision = None,
    max_error_growth: float = 1,
    direct_only: bool = False,
    dtype: DType = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """The gradient of conv() for its `filter`."""
    result = _convolve(
        _FILTER_GRADIENT, {"x": x, "output_gradient": output_gradient}, filter_shape,
        (stride, padding, dilation, groups), layout,
        None, None, addend, alpha, beta, precision,
        error_growth_bound(max_error_growth, direct_only), dtype, out, stream,
    )  # fmt: skip
    return cast(ArrayT, result)


def _convolve(
    which: int,
    arrays: Mapping[str, AnyArray],
    result_shape: Sequence[int] | None,
    geometry: tuple[PerAxis, Padding, PerAxis, int],
    layout: Layout,
    bias: AnyArray,
    activation: Activation,
    addend: AnyArray,
    alpha: float | AnyArray,
    beta: float | AnyArray,
    precision: Precision,
    max_error_growth: int,
    dtype: DType,
    out: AnyArray,
    stream: Stream,
) -> AnyArray:
    call = _native.Call(stream)
    views = {name: call.input(name, array) for name, array in arrays.items()}
    operand_type = common_type(views)
    if addend is not None:
        views["addend"] = call.input("addend", addend)
    if out is not None:
        views["out"] = call.output("out", out)
    stride, padding, dilation, groups = geometry
    convolution, storage, channels = _plan_convolution(
        which,
        placements_of(views),
        None if result_shape is None else frozen_axes(_SHAPES[which], result_shape),
        frozen_axes("stride", stride),
        frozen_padding(padding),
        frozen_axes("dilation", dilation),
        frozen_axes("groups", groups),
        layout,
    )

    result_type = operand_type if out is None else views["out"].dtype
    if dtype is not None:
        result_type = dtype_name(dtype)
    if result_type not in (operand_type, "float32"):
        raise TypeError(
            f"{'out' if dtype is None else 'dtype'} is {result_type}, "
            f"but the result must be float32 or the operands' {operand_type}"
        )
    if bias is not None:
        vector = views["bias"] = call.input("bias", bias)
        if vector.shape != (channels,) or (channels > 1 and vector.strides != (1,)):
            raise ValueError(
                f"bias has the shape {vector.shape} and the strides {vector.strides}, "
                f"but it must be {channels} contiguous values"
            )
    for name in ("addend", "bias", "out"):
        if name in views and views[name].dtype != result_type:
            raise TypeError(f"{name} has the type {views[name].dtype}, but must have {result_type}")

    allocated = call.allocate(storage.dense_shape, result_type) if out is None else None
    result = views["out"] if allocated is None else call.output("out", allocated)
    if result.size:
        convolution.run(
            call, which, storage.layout, views.get("x"), views.get("filter"),
            views.get("output_gradient"), views.get("addend"), views.get("bias"), result,
            alpha, beta, activation, precision, max_error_growth,
        )  # fmt: skip
    return out if allocated is None else _libraries.delivered(call, allocated, storage.permutation)


@lru_cache(maxsize=4096)
def _plan_convolution(
    which: int,
    placements: tuple[tuple[str, Placed], ...],
    result_shape: Shape | None,
    stride: PerAxis,
    padding: Frozen,
    dilation: PerAxis,
    groups: int,
    layout: Layout,
) -> tuple[_native.Convolution, Storage, int]:
    """Also gives the result's channels."""
    arrays = dict(placements)
    shapes = {name: shape for name, (shape, _) in placements}
    if result_shape is not None:
        shapes[_RESULTS[which]] = result_shape
    rank = common_rank(shapes, layout)
    n, c, *image = to_standard(shapes["x"], layout)
    k, group_channels, *window = to_standard(shapes["filter"], layout)
    if groups < 1 or c != group_channels * groups:
        raise ValueError(
            f"x has the shape {shapes['x']} and filter has {shapes['filter']}, but in {layout} "
            f"{c} channels must be groups = {groups} times the filter's {group_channels}"
        )
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    slides = list(map(Slide, image, window, strides, dilations))
    pads, extra_pads = pads_of(padding, slides)
    if which == _INPUT_GRADIENT:
        outputs = to_standard(shapes["output_gradient"], layout)[2:]
        extra_pads = list(map(_without_output_padding, slides, pads, extra_pads, outputs))
    missing, zeros = (1,) * (3 - rank), (0,) * (3 - rank)
    convolution = _native.Convolution(
        (n if which == _FILTER_GRADIENT else max(n, 1), c, *missing, *image),
        k,
        (*missing, *window),
        (*zeros, *pads),
        missing + strides,
        missing + dilations,
        groups,
        (*zeros, *extra_pads),
    )
    output = from_standard((n, k, *convolution.output[-rank:]), layout)
    result = output if result_shape is None else result_shape
    require_shapes(shapes, {"output_gradient": output, "addend": result, "out": result})
    return convolution, find_storage(arrays, layout, result), to_standard(result, layout)[1]


def _without_output_padding(slide: Slide, pad: int, extra_pad: int, outputs: int) -> int:
    """The extra_pad that crops an output padding, which would otherwise make room for windows."""
    unspanned = slide.size + 2 * pad + extra_pad - (outputs - 1) * slide.stride - slide.reach
    return extra_pad - unspanned if slide.stride <= unspanned < slide.dilation else extra_pad


def error_growth_bound(given: float, direct_only: bool = False) -> int:
    """As ww_conv_desc has it."""
    if not given >= 1:
        raise ValueError(f"max_error_growth is {given}, but it must be 1 or more")
    return 1 if direct_only else int(min(given, (1 << 31) - 1))
