"""Convolution and pooling."""

import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, TypeAlias, cast, get_args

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
from ._types import Activation, AnyArray, ArrayT, DType, Precision, Stream, dtype_name

Mode: TypeAlias = Literal["max", "average", "average_with_padding", "l2"]
PerAxis: TypeAlias = int | Sequence[int]

# For each ww_pass, the tensor that the result is shaped like.
_RESULTS = ("output_gradient", "x", "filter")
_FORWARD, _INPUT_GRADIENT, _FILTER_GRADIENT = range(3)
# Arguments' names, for errors.
_SHAPES = ("", "input_shape", "filter_shape")
_GEOMETRY = ("stride", "padding", "dilation", "groups")
_POOLING = ("window", "stride", "padding")
_TYPES = ("float32", "float16", "bfloat16")


def conv(
    x: ArrayT,
    filter: AnyArray,
    bias: AnyArray = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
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
    padding: PerAxis = 0,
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
    """The gradient of conv() for its `x`, which is also a transposed convolution."""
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
    padding: PerAxis = 0,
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


def pool(
    x: ArrayT,
    window: PerAxis,
    *,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    layout: Layout = "channels_first",
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """Pools windows of the image, which by default adjoin. Layouts are as for conv().

    A `window`, `stride` or `padding` with one value more than the image has axes begins with
    that for the channels, as in maxout.
    """
    return cast(ArrayT, _pool({"x": x}, window, stride, padding, mode, layout, out, stream))


def pool_gradient(
    x: ArrayT,
    output_gradient: AnyArray,
    window: PerAxis,
    *,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    layout: Layout = "channels_first",
    out: AnyArray = None,
    stream: Stream = None,
) -> ArrayT:
    """The gradient of pool() for its `x`."""
    arrays = {"x": x, "output_gradient": output_gradient}
    return cast(ArrayT, _pool(arrays, window, stride, padding, mode, layout, out, stream))


def _convolve(
    which: int,
    arrays: Mapping[str, AnyArray],
    result_shape: Sequence[int] | None,
    geometry: tuple[PerAxis, PerAxis, PerAxis, int],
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
    convolution, storage, channels = _plan_convolution(
        which,
        _placements(views),
        _frozen(_SHAPES[which], result_shape),
        *map(_frozen, _GEOMETRY, geometry),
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
    window: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    mode: Mode,
    layout: Layout,
    out: AnyArray,
    stream: Stream,
) -> AnyArray:
    call = _native.Call(stream)
    views = {name: call.input(name, array) for name, array in arrays.items()}
    if out is not None:
        views["out"] = call.output("out", out)
    dtype = _common_type(views)
    geometry = map(_frozen, _POOLING, (window, stride, padding))
    problem, storage = _plan_pooling(_placements(views), *geometry, mode, layout, dtype)
    allocated = call.allocate(storage.dense_shape, dtype) if out is None else None
    result = views["out"] if allocated is None else call.output("out", allocated)
    if result.size:
        call.require_apart(result)
        problem.run(call, {**views, "input": views["x"], "result": result}, ())
    return out if allocated is None else _libraries.delivered(call, allocated, storage.permutation)


@lru_cache(maxsize=4096)
def _plan_convolution(
    which: int,
    placements: tuple[tuple[str, Placed], ...],
    result_shape: Shape | None,
    stride: PerAxis,
    padding: PerAxis,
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
    missing = (1,) * (3 - rank)
    convolution = _native.Convolution(
        (n if which == _FILTER_GRADIENT else max(n, 1), c, *missing, *image),
        k,
        (*missing, *window),
        (0,) * (3 - rank) + per_axis("padding", padding, rank, least=0),
        missing + per_axis("stride", stride, rank),
        missing + per_axis("dilation", dilation, rank),
        groups,
    )
    output = from_standard((n, k, *convolution.output[-rank:]), layout)
    result = output if result_shape is None else result_shape
    _require_shapes(shapes, {"output_gradient": output, "addend": result, "out": result})
    return convolution, find_storage(arrays, layout, result), to_standard(result, layout)[1]


@lru_cache(maxsize=4096)
def _plan_pooling(
    placements: tuple[tuple[str, Placed], ...],
    window: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    mode: Mode,
    layout: Layout,
    dtype: str,
) -> tuple[_native.Problem, Storage]:
    _require_choice("mode", mode, get_args(Mode))
    shapes = {name: shape for name, (shape, _) in placements}
    rank = _common_rank(shapes, layout)
    n, c, *image = to_standard(shapes["x"], layout)

    def four(name: str, given: PerAxis, least: int, for_channels: int) -> Shape:
        if isinstance(given, Sequence) and len(given) == rank + 1:
            for_channels, *values = per_axis(name, given, rank + 1, least)
        else:
            values = [*per_axis(name, given, rank, least)]
        return (for_channels, *[least] * (3 - rank), *values)

    extents = four("window", window, 1, 1)
    geometry = (
        (max(n, 1), c, *[1] * (3 - rank), *image),
        extents,
        four("padding", padding, 0, 0),
        extents if stride is None else four("stride", stride, 1, extents[0]),
    )
    k, *pooled = pooled_extents(*geometry)
    output = from_standard((n, k, *pooled[-rank:]), layout)
    is_gradient = "output_gradient" in shapes
    result = shapes["x"] if is_gradient else output
    _require_shapes(shapes, {"output_gradient": output, "out": result})
    storage = find_storage(dict(placements), layout, result)
    settings = {
        "pass": "input_gradient" if is_gradient else "forward",
        "mode": mode,
        "layout": LAYOUTS[storage.layout],
        "type": dtype,
    }
    return _pooling_problem(geometry, settings), storage


def pooled_extents(*geometry: Sequence[int]) -> Shape:
    """k, m, p and q, from the input's five extents and four each of window, padding and stride."""
    fields = _pooling_problem(geometry, {"type": "float32"}).fields
    return tuple(fields[name] for name in "kmpq")


def _pooling_problem(
    geometry: Sequence[Sequence[int]], settings: Mapping[str, str]
) -> _native.Problem:
    names = [*"ncdhwjtrs", *(f"{kind}_{axis}" for kind in ("pad", "stride") for axis in "cdhw")]
    return Operation("pool")._problem(
        {**dict(zip(names, chain(*geometry), strict=True)), **settings}
    )


def _placements(views: Mapping[str, View]) -> tuple[tuple[str, Placed], ...]:
    return tuple((name, (view.shape, view.strides)) for name, view in views.items())


def _frozen(name: str, value: PerAxis | None) -> int | Shape | None:
    if value is None or type(value) is int:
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
