"""Runs the operation `norm` on arrays of any rank, dense in any order of their axes."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from . import _libraries, _native
from ._layouts import Shape
from ._operation import Operation
from ._types import AnyArray, DType, Stream, dtype_name

_TYPES = ("float32", "float16", "bfloat16")
# The operation's tensors that are shaped like x, with their type's field, and the statistics.
_WHOLE = {"x": "type", "dx": "type", "y": "y_type", "dy": "y_type", "forward_y": "y_type"}
_STATISTICS = ("mean", "rstd", "saved_mean", "saved_rstd")
_OPTIONAL = ("gain", "bias", "dgain", "dbias", "mean", "rstd", "running_mean", "running_variance")


class _Form(NamedTuple):
    dtype: str
    shape: Shape
    order: Shape  # Its axes in memory, from the outermost.

    def is_order_of(self, strides: Shape) -> bool:
        expected = 1
        for axis in reversed(self.order):
            if self.shape[axis] > 1 and strides[axis] != expected:
                return 0 in self.shape
            expected *= self.shape[axis]
        return True


def run(
    mode: str,
    inputs: Mapping[str, AnyArray],
    outputs: Mapping[str, AnyArray],
    axis: int,
    stream: Stream,
    *,
    groups: int = 1,
    epsilon: float = 0,
    momentum: float = 0,
    dtype: DType = None,
) -> Any:
    """Arrays go by the operation's names, and x or dy comes first. An input that is None is left
    out, and such an output is allocated. `dtype` is the first output's. Returns the outputs."""
    if not epsilon >= 0:
        raise ValueError(f"epsilon is {epsilon}, but it must be 0 or more")
    call, views = _native.Call(stream), {}
    for name, array in (*inputs.items(), *outputs.items()):
        is_written = name in outputs or name.startswith("running_")
        if array is not None or (name in inputs and name not in _OPTIONAL):
            views[name] = (call.output if is_written else call.input)(_shown(name), array)
    arrays = tuple((name, view.dtype, view.shape, view.strides) for name, view in views.items())
    result_type = None if dtype is None else dtype_name(dtype)
    problem, forms = _plan(
        mode, arrays, tuple(outputs), operator.index(axis), operator.index(groups), result_type
    )

    allocated = {}
    for name in outputs:
        if name not in views:
            form = forms[name]
            allocated[name] = call.allocate([form.shape[each] for each in form.order], form.dtype)
            views[name] = call.output(name, allocated[name])
    if problem is not None:
        problem.run(call, views, (float(epsilon), float(momentum)))
    results = [
        _libraries.delivered(call, allocated[name], _inverse(forms[name].order))
        if name in allocated
        else array
        for name, array in outputs.items()
    ]
    return results[0] if len(results) == 1 else tuple(results)


@cache
def _shown(name: str) -> str:
    """As the functions' parameters are called."""
    return "out" if name in ("y", "dx") else re.sub("^(saved|frozen|forward)_", "", name)


@cache
def _operation() -> Operation:
    return Operation("norm")


def _inverse(order: Shape) -> Shape | None:
    ascending = tuple(sorted(order))
    return None if order == ascending else tuple(map(order.index, ascending))


@lru_cache(maxsize=4096)
def _plan(
    mode: str,
    arrays: Sequence[tuple[str, str, Shape, Shape]],
    outputs: Sequence[str],
    axis: int,
    groups: int,
    result_type: str | None,
) -> tuple[_native.Problem | None, dict[str, _Form]]:
    first, dtype, shape, strides = arrays[0]
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}, but {first} has the shape {shape}")
    axis %= len(shape)
    order = _order_of(shape, strides)
    types = {_WHOLE[outputs[0]]: result_type} if result_type else {}
    for name, each, _, _ in arrays:
        if each not in _TYPES:
            raise TypeError(f"{_shown(name)} has the type {each}, but takes {', '.join(_TYPES)}")
        types.setdefault(_type_field(name), each)
    types = dict.fromkeys(("type", "y_type", "parameter_type"), dtype) | types
    types.setdefault("statistics_type", "float32")

    statistics = _statistics_of(mode, shape, order, axis, groups)
    forms = {}
    names = [*(name for name, *_ in arrays), *outputs]
    for name in names:
        placed = statistics if name in _STATISTICS else ((shape[axis],), (0,))
        forms[name] = _Form(
            types[_type_field(name)], *((shape, order) if name in _WHOLE else placed)
        )
    for array in arrays:
        _check(*array, forms[array[0]], first)

    if "softmax" in mode and 0 in shape:
        return None, forms
    fields = {"mode": mode, "pass": "forward" if first == "x" else "backward", "groups": groups}
    flags = {f"has_{name}": 1 for name in names if name in _OPTIONAL}
    extents = _extents_of(mode, shape, order, axis)
    return _operation()._problem({**fields, **types, **flags, **extents}), forms


def _type_field(name: str) -> str:
    return _WHOLE.get(name, "statistics_type" if name in _STATISTICS else "parameter_type")


def _order_of(shape: Shape, strides: Shape) -> Shape:
    """Axes whose stride says nothing stay in their places."""
    long = [axis for axis, extent in enumerate(shape) if extent > 1 and 0 not in shape]
    ordered = iter(sorted(long, key=lambda axis: -strides[axis]))
    return tuple(next(ordered) if axis in long else axis for axis in range(len(shape)))


def _statistics_of(
    mode: str, shape: Shape, order: Shape, axis: int, groups: int
) -> tuple[Shape, Shape]:
    if mode == "group":
        return (shape[0], max(groups, 0)), (0, 1)
    if "batch" in mode:
        return (shape[axis],), (0,)
    others = tuple(each - (each > axis) for each in order if each != axis)
    return shape[:axis] + shape[axis + 1 :], others


def _extents_of(mode: str, shape: Shape, order: Shape, axis: int) -> dict[str, int | str]:
    place = order.index(axis)
    outer = math.prod(shape[each] for each in order[:place])
    inner = math.prod(shape[each] for each in order[place + 1 :])
    n, pixels = outer, inner
    if mode == "group":
        n, pixels = shape[0], math.prod(shape[1:axis] + shape[axis + 1 :])
        is_ordered = order[0] == 0 and inner in (1, pixels)
        if pixels == 0:
            raise ValueError(f"the shape is {shape}, but an empty group has no statistics")
        if axis == 0 or not (is_ordered or n == 0):
            raise ValueError(
                f"the axes are in the order {order} in memory, but group norm needs the batch, "
                f"axis 0, outermost, and the channels, axis {axis}, next or innermost"
            )
    layout = "channels_last" if inner == 1 else "channels_first"
    return {"n": n if pixels else 0, "c": shape[axis], "pixels": pixels or 1, "layout": layout}


def _check(name: str, dtype: str, shape: Shape, strides: Shape, form: _Form, first: str) -> None:
    if dtype != form.dtype:
        raise TypeError(f"{_shown(name)} has the type {dtype}, but it must have {form.dtype}")
    if shape != form.shape:
        raise ValueError(f"{_shown(name)} has the shape {shape}, but it must have {form.shape}")
    if not form.is_order_of(strides):
        like = f", with its axes in the order of {first}'s" * (name != first and len(shape) > 1)
        raise ValueError(
            f"{_shown(name)} has the strides {strides} for the shape {shape}, "
            f"but it must be dense{like}"
        )
