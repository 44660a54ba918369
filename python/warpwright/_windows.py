"""Convolution and pooling."""

import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias, TypedDict, Unpack, cast, get_args, overload

import numpy as np

from . import _libraries, _native
from ._layouts import (
    LAYOUTS,
    Layout,
    Placed,
    Shape,
    Storage,
    find_storage,
    from_standard,
    to_standard,
)
from ._native import View
from ._operation import Operation
from ._padding import Frozen, Padding, Slide, frozen_padding, pads_of
from ._types import Activation, AnyArray, ArrayT, DType, Precision, Stream, dtype_name

Mode: TypeAlias = Literal["max", "average", "average_with_padding", "l2", "lp"]
PerAxis: TypeAlias = int | Sequence[int]

# For each ww_pass, the tensor that the result is shaped like.
_RESULTS = ("output_gradient", "x", "filter")
_FORWARD, _INPUT_GRADIENT, _FILTER_GRADIENT = range(3)
# Arguments' names, for errors.
_SHAPES = ("", "input_shape", "filter_shape")
_TYPES = ("float32", "float16", "bfloat16")


class _PoolingOptions(TypedDict, total=False):
    mode: Mode
    stride: PerAxis | None
    padding: Padding
    dilation: PerAxis
    ceil_mode: bool
    p: float | None
    layout: Layout
    out: AnyArray
    stream: Stream


class _Pooling(NamedTuple):
    """What a pooling's plan depends on besides its arrays, in a form that can be hashed."""

    window: PerAxis
    stride: PerAxis | None
    padding: Frozen
    dilation: PerAxis
    ceil_mode: bool
    mode: Mode
    p: float | None
    layout: Layout

    @staticmethod
    def of(
        window: PerAxis, stride: PerAxis | None, padding: Padding, dilation: PerAxis,
        ceil_mode: bool, mode: Mode, p: float | None, layout: Layout,
    ) -> "_Pooling":  # fmt: skip
        return _Pooling(
            _frozen("window", window),
            None if stride is None else _frozen("stride", stride),
            frozen_padding(padding),
            _frozen("dilation", dilation),
            bool(ceil_mode),
            mode,
            None if p is None else float(p),
            layout,
        )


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


@overload
def pool(
    x: ArrayT, window: PerAxis, *, return_indices: Literal[False] = False, indices: None = None,
    **options: Unpack[_PoolingOptions],
) -> ArrayT: ...  # fmt: skip
@overload
def pool(
    x: ArrayT, window: PerAxis, *, return_indices: bool = False, indices: AnyArray = None,
    **options: Unpack[_PoolingOptions],
) -> tuple[ArrayT, ArrayT]: ...  # fmt: skip
def pool(
    x: AnyArray,
    window: PerAxis,
    *,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    p: float | None = None,
    layout: Layout = "channels_first",
    return_indices: bool = False,
    indices: AnyArray = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> AnyArray:
    """Pools windows of the image, which by default adjoin. Layouts and padding are as for conv().

    A `window`, `stride`, `padding` or `dilation` with one value more than the image has axes begins
    with that for the channels, as in maxout. `ceil_mode` keeps a last, partial window. `p` is the
    power of the mode "lp".

    With `return_indices`, or an int64 array `indices` to write them to, it returns the maxima and
    where each lies in its channel's flattened image.
    """
    pooling = _Pooling.of(window, stride, padding, dilation, ceil_mode, mode, p, layout)
    return _pool({"x": x}, pooling, return_indices, indices, out, stream)


def pool_gradient(
    x: ArrayT,
    output_gradient: AnyArray,
    window: PerAxis,
    *,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    p: float | None = None,
    layout: Layout = "channels_first",
    indices: AnyArray = None,
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """The gradient of pool() for its `x`. With the `indices` that it gave, `x` is not read."""
    pooling = _Pooling.of(window, stride, padding, dilation, ceil_mode, mode, p, layout)
    arrays = {"x": x, "output_gradient": output_gradient}
    return cast(ArrayT, _pool(arrays, pooling, False, indices, out, stream))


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
    operand_type = _common_type(views)
    if addend is not None:
        views["addend"] = call.input("addend", addend)
    if out is not None:
        views["out"] = call.output("out", out)
    stride, padding, dilation, groups = geometry
    convolution, storage, channels = _plan_convolution(
        which,
        _placements(views),
        None if result_shape is None else _frozen(_SHAPES[which], result_shape),
        _frozen("stride", stride),
        frozen_padding(padding),
        _frozen("dilation", dilation),
        _frozen("groups", groups),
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


def _pool(
    arrays: Mapping[str, AnyArray],
    pooling: _Pooling,
    return_indices: bool,
    indices: AnyArray,
    out: AnyArray,
    stream: Stream,
) -> AnyArray:
    call = _native.Call(stream)
    views = {name: call.input(name, array) for name, array in arrays.items()}
    if out is not None:
        views["out"] = call.output("out", out)
    dtype, is_forward = _common_type(views), "output_gradient" not in views
    if indices is not None:
        views["indices"] = (call.output if is_forward else call.input)("indices", indices)
        if views["indices"].dtype != "int64":
            raise TypeError(f"indices has the type {views['indices'].dtype}, but must have int64")
    has_indices = bool(return_indices) or indices is not None
    problem, storage = _plan_pooling(_placements(views), pooling, dtype, has_indices)

    results = {"out": out, "indices": indices} if has_indices and is_forward else {"out": out}
    allocated = {}
    for name in results:
        if name not in views:
            allocated[name] = call.allocate(
                storage.dense_shape, dtype if name == "out" else "int64"
            )
            views[name] = call.output(name, allocated[name])
    if views["out"].size:
        for name in results:
            call.require_apart(views[name])
        tensors = {**views, "input": views["x"], "result": views["out"]}
        if has_indices:
            tensors["saved_indices"] = views["indices"]
        problem.run(call, tensors, ())
    for name, array in allocated.items():
        results[name] = _libraries.delivered(call, array, storage.permutation)
    return tuple(results.values()) if len(results) > 1 else results["out"]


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
    rank = _common_rank(shapes, layout)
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
    _require_shapes(shapes, {"output_gradient": output, "addend": result, "out": result})
    return convolution, find_storage(arrays, layout, result), to_standard(result, layout)[1]


def _without_output_padding(slide: Slide, pad: int, extra_pad: int, outputs: int) -> int:
    """The extra_pad that crops an output padding, which would otherwise make room for windows."""
    unspanned = slide.size + 2 * pad + extra_pad - (outputs - 1) * slide.stride - slide.reach
    return extra_pad - unspanned if slide.stride <= unspanned < slide.dilation else extra_pad


@lru_cache(maxsize=4096)
def _plan_pooling(
    placements: tuple[tuple[str, Placed], ...], pooling: _Pooling, dtype: str, has_indices: bool
) -> tuple[_native.Problem, Storage]:
    layout, padding = pooling.layout, pooling.padding
    shapes = {name: shape for name, (shape, _) in placements}
    rank = _common_rank(shapes, layout)
    n, c, *image = to_standard(shapes["x"], layout)

    def from_channels(name: str, given: PerAxis, for_channels: int = 1) -> Shape:
        if isinstance(given, Sequence) and len(given) == rank + 1:
            return per_axis(name, given, rank + 1)
        return (for_channels, *per_axis(name, given, rank))

    def on_four_axes(values: Sequence[int], missing: int) -> Shape:
        return (values[0], *[missing] * (3 - rank), *values[1:])

    strides = window = from_channels("window", pooling.window)
    if pooling.stride is not None:
        strides = from_channels("stride", pooling.stride, window[0])
    dilations = from_channels("dilation", pooling.dilation)
    slides = list(map(Slide, (c, *image), window, strides, dilations))
    if isinstance(padding, str) or len(padding) == rank + 1:
        pads, extra_pads = pads_of(padding, slides)
    else:
        pads, extra_pads = ([0, *values] for values in pads_of(padding, slides[1:]))
    geometry = (
        (max(n, 1), *on_four_axes((c, *image), 1)),
        on_four_axes(window, 1),
        on_four_axes(pads, 0),
        on_four_axes(strides, 1),
        on_four_axes(extra_pads, 0),
        on_four_axes(dilations, 1),
    )
    k, *pooled = pooled_extents(*geometry, ceil_mode=pooling.ceil_mode)
    output = from_standard((n, k, *pooled[-rank:]), layout)
    is_gradient = "output_gradient" in shapes
    result = shapes["x"] if is_gradient else output
    _require_shapes(shapes, {"output_gradient": output, "indices": output, "out": result})
    storage = find_storage(dict(placements), layout, result)
    settings = {
        **_mode_fields(pooling.mode, pooling.p),
        "pass": "input_gradient" if is_gradient else "forward",
        "layout": LAYOUTS[storage.layout],
        "type": dtype,
        "ceil_mode": pooling.ceil_mode,
        "has_indices": has_indices,
    }
    return _pooling_problem(geometry, settings), storage


def _mode_fields(mode: Mode, p: float | None) -> dict[str, str | int]:
    _require_choice("mode", mode, get_args(Mode))
    if mode != "lp":
        if p is not None:
            raise ValueError(f"p is {p}, but it is for the mode 'lp', and the mode is {mode!r}")
        return {"mode": mode}
    if p is None or not 2**-16 <= p <= 2**16:
        raise ValueError(f"p is {p}, but the mode 'lp' needs a number from 2**-16 to 2**16")
    power, divisor = np.float32(p).as_integer_ratio()
    return {"mode": mode, "power": power, "power_divisor": divisor}


def pooled_extents(*geometry: Sequence[int], ceil_mode: bool = False) -> Shape:
    """k, m, p and q, from the input's five extents and four each of window, padding and stride,
    which extra padding and dilation may follow."""
    fields = _pooling_problem(geometry, {"type": "float32", "ceil_mode": ceil_mode}).fields
    return tuple(fields[name] for name in "kmpq")


def _pooling_problem(
    geometry: Sequence[Sequence[int]], settings: Mapping[str, str | int]
) -> _native.Problem:
    kinds = ("pad", "stride", "extra_pad", "dilation")[: len(geometry) - 2]
    names = [*"ncdhwjtrs", *(f"{kind}_{axis}" for kind in kinds for axis in "cdhw")]
    return Operation("pool")._problem(
        {**dict(zip(names, chain(*geometry), strict=True)), **settings}
    )


def _placements(views: Mapping[str, View]) -> tuple[tuple[str, Placed], ...]:
    return tuple((name, (view.shape, view.strides)) for name, view in views.items())


def _frozen(name: str, value: PerAxis) -> int | Shape:
    if type(value) is int:
        return value
    try:
        if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0:
            return tuple(map(operator.index, cast(Sequence[int], value)))
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but it takes only integers") from None


def _common_type(views: Mapping[str, View]) -> str:
    (first, view), *others = views.items()
    if view.dtype not in _TYPES:
        raise TypeError(f"{first} has the type {view.dtype}, but must have {' or '.join(_TYPES)}")
    for name, other in others:
        if other.dtype != view.dtype:
            raise TypeError(f"{name} has the type {other.dtype}, but {first} has {view.dtype}")
    return view.dtype


def error_growth_bound(given: float, direct_only: bool = False) -> int:
    """As ww_conv_desc has it."""
    if not given >= 1:
        raise ValueError(f"max_error_growth is {given}, but it must be 1 or more")
    return 1 if direct_only else int(min(given, (1 << 31) - 1))


def image_rank(shape: Sequence[int]) -> int:
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            f"x has the shape {tuple(shape)}, but it needs a batch, channels and 1 to 3 more axes"
        )
    return len(shape) - 2


def _common_rank(shapes: Mapping[str, Shape], layout: Layout) -> int:
    _require_choice("layout", layout, LAYOUTS)
    rank = image_rank(shapes["x"])
    for name, shape in shapes.items():
        if len(shape) != rank + 2:
            raise ValueError(f"{name} has the shape {shape}, but it needs {rank + 2} axes, like x")
    return rank


def per_axis(name: str, given: PerAxis, rank: int, least: int = 1) -> Shape:
    values = tuple(given) if isinstance(given, Sequence) else (given,)
    values *= rank if len(values) == 1 else 1
    if len(values) != rank or min(values) < least:
        raise ValueError(
            f"{name} is {given}, but it must be an integer from {least} up, or a sequence of {rank}"
        )
    return values


def _require_shapes(shapes: Mapping[str, Shape], expected: Mapping[str, Shape]) -> None:
    for name, shape in expected.items():
        if shapes.get(name, shape) != shape:
            raise ValueError(f"{name} has the shape {shapes[name]}, but it must have {shape}")


def _require_choice(name: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise ValueError(f"{name} is {given!r}, but it must be one of {', '.join(choices)}")
