"""Pooling and its gradient."""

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
from ._operation import Operation
from ._padding import Frozen, Padding, Slide, frozen_padding, pads_of
from ._types import AnyArray, ArrayT, Stream
from ._windows import (
    PerAxis,
    common_rank,
    common_type,
    frozen_axes,
    per_axis,
    placements_of,
    require_choice,
    require_shapes,
)

Mode: TypeAlias = Literal["max", "average", "average_with_padding", "l2", "lp"]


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
            frozen_axes("window", window),
            None if stride is None else frozen_axes("stride", stride),
            frozen_padding(padding),
            frozen_axes("dilation", dilation),
            bool(ceil_mode),
            mode,
            None if p is None else float(p),
            layout,
        )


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
    dtype, is_forward = common_type(views), "output_gradient" not in views
    if indices is not None:
        views["indices"] = (call.output if is_forward else call.input)("indices", indices)
        if views["indices"].dtype != "int64":
            raise TypeError(f"indices has the type {views['indices'].dtype}, but must have int64")
    has_indices = bool(return_indices) or indices is not None
    problem, storage = _plan_pooling(placements_of(views), pooling, dtype, has_indices)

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
def _plan_pooling(
    placements: tuple[tuple[str, Placed], ...], pooling: _Pooling, dtype: str, has_indices: bool
) -> tuple[_native.Problem, Storage]:
    layout, padding = pooling.layout, pooling.padding
    shapes = {name: shape for name, (shape, _) in placements}
    rank = common_rank(shapes, layout)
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
    require_shapes(shapes, {"output_gradient": output, "indices": output, "out": result})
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
    require_choice("mode", mode, get_args(Mode))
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
