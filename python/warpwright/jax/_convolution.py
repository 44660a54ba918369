"""Convolution. Its primitive computes any one of the input, filter and output from the other two.

The primitive's arrays have the axes (n, c, *image), (k, c / groups, *window) and (n, k, *image).
XLA cancels the transpositions to and from that order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .._layouts import LAYOUTS, Layout, Shape, from_standard, to_standard
from .._windows import PerAxis, image_rank, per_axis
from ._call import Array, Aval, arithmetic, bilinear, call, factors, operation, result_type

_INPUT, _FILTER, _OUTPUT = range(3)
# For each of those: its name as an operand, the pass that computes it, and its grouped axis.
_NAMES = ("input", "filter", "output_gradient")
_PASSES = ("input_gradient", "filter_gradient", "forward")
_GROUPED_AXES = (1, 0, 1)
# [one, other]: the axis of the one that the other has too.
_SHARED_AXES = {
    (_INPUT, _FILTER): 1, (_INPUT, _OUTPUT): 0,
    (_FILTER, _INPUT): 1, (_FILTER, _OUTPUT): 0,
    (_OUTPUT, _INPUT): 0, (_OUTPUT, _FILTER): 1,
}  # fmt: skip


class _Plan(NamedTuple):
    roles: tuple[int, int, int]  # Of the two operands, and of the result.
    images: tuple[Shape, Shape, Shape]  # By role, the extents after the first two.
    stride: Shape
    padding: tuple[tuple[int, int], ...]
    dilation: Shape
    groups: int
    layout: Layout
    arithmetic: str


def conv(
    x: Array,
    filter: Array,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | Sequence[tuple[int, int]] | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: Layout = "channels_first",
    precision: Any = None,
    dtype: Any = None,
) -> Array:
    """As warpwright.conv(). `padding` may also be "same", "valid", or a pair for each axis."""
    if layout not in LAYOUTS:
        raise ValueError(f"layout is {layout!r}, but it must be one of {', '.join(LAYOUTS)}")
    rank = image_rank(x.shape)
    sides: Any = padding
    if not isinstance(sides, str):
        sides = sides if isinstance(sides, Sequence) else [sides] * rank
        sides = [each if isinstance(each, Sequence) else (each, each) for each in sides]
    axes = to_standard(range(rank + 2), layout)
    return conv_general_dilated(
        x, filter, per_axis("stride", stride, rank), sides, None,
        per_axis("dilation", dilation, rank), jax.lax.ConvDimensionNumbers(axes, axes, axes),
        groups, 1, precision, dtype,
    )  # fmt: skip


def conv_general_dilated(
    lhs: Array,
    rhs: Array,
    window_strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: Any = None,
) -> Array:
    """As jax.lax.conv_general_dilated, over 1 to 3 axes, so it can be given to Flax's layers."""
    x, filter = factors(lhs, rhs)
    rank = image_rank(x.shape)
    if batch_group_count != 1:
        raise NotImplementedError(f"batch_group_count is {batch_group_count}, but it must be 1")
    settings = window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers
    output = jax.eval_shape(  # It checks them too.
        lambda: jax.lax.conv_general_dilated(x, filter, *settings, feature_group_count)
    )
    axes = jax.lax.conv_dimension_numbers(x.shape, filter.shape, dimension_numbers)
    x, filter = x.transpose(axes.lhs_spec), filter.transpose(axes.rhs_spec)
    dilation = per_axis("rhs_dilation", tuple(rhs_dilation or [1]), rank)
    pairs: Any = padding
    if isinstance(padding, str):
        spans = [
            (taps - 1) * step + 1 for taps, step in zip(filter.shape[2:], dilation, strict=True)
        ]
        pairs = jax.lax.padtype_to_pads(x.shape[2:], spans, window_strides, padding)
    sides = tuple((int(before), int(after)) for before, after in pairs)
    gaps = [step - 1 for step in lhs_dilation or [1] * rank]
    if any(gaps) or any(before < 0 or before != after for before, after in sides):
        widths = [(*pair, gap) for pair, gap in zip(sides, gaps, strict=True)]
        x = jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), *widths])
        sides = ((0, 0),) * rank

    innermost = axes.lhs_spec.index(rank + 1)
    plan = _Plan(
        (_INPUT, _FILTER, _OUTPUT),
        (x.shape[2:], filter.shape[2:], tuple(output.shape[axis] for axis in axes.out_spec[2:])),
        tuple(map(int, window_strides)), sides, dilation, feature_group_count,
        "batch_last" if innermost == 0 else "channels_last" if innermost == 1 else "channels_first",
        arithmetic(precision),
    )  # fmt: skip
    result = _convolution(x, filter, plan, result_type(x, preferred_element_type))
    result = jnp.moveaxis(result, range(rank + 2), axes.out_spec)
    result = result.astype(x.dtype if preferred_element_type is None else preferred_element_type)
    return result if out_sharding is None else jax.reshard(result, out_sharding)


def _channels(first: Aval, second: Aval, plan: _Plan) -> tuple[int, int, int]:
    """n, c and k."""
    shapes = dict(zip(plan.roles, (first.shape, second.shape), strict=False))
    n = shapes[_INPUT if _INPUT in shapes else _OUTPUT][0]
    c = shapes[_INPUT][1] if _INPUT in shapes else shapes[_FILTER][1] * plan.groups
    return n, c, shapes[_OUTPUT][1] if _OUTPUT in shapes else shapes[_FILTER][0]


def _shape_of(first: Aval, second: Aval, plan: _Plan) -> Shape:
    n, c, k = _channels(first, second, plan)
    role = plan.roles[2]
    return (*[(n, c), (k, c // plan.groups), (n, k)][role], *plan.images[role])


def _compute(first: Array, second: Array, plan: _Plan, result: Aval) -> Array:
    fields: dict[str, Any] = dict(zip("nck", _channels(first, second, plan), strict=True))
    for back, axis, side in zip(range(1, first.ndim - 1), "whd", "srt", strict=False):
        before, _ = plan.padding[-back]
        fields |= {axis: plan.images[_INPUT][-back], side: plan.images[_FILTER][-back]}
        fields[f"pad_{axis}"] = before
        fields |= {f"stride_{axis}": plan.stride[-back], f"dilation_{axis}": plan.dilation[-back]}
    fields |= {"groups": plan.groups, "pass": _PASSES[plan.roles[2]], "layout": plan.layout}
    fields |= {"type": first.dtype, "type_result": result.dtype}
    fields["type_compute"] = plan.arithmetic if first.dtype == jnp.float32 else "f32"

    order = from_standard(range(first.ndim), plan.layout)
    operands = zip(plan.roles, (first, second), strict=False)
    (made,) = call(
        "conv",
        operation("conv")._problem(fields),
        {_NAMES[role]: array.transpose(order) for role, array in operands},
        {"result": result.update(shape=from_standard(result.shape, plan.layout))},
    )
    return made.transpose(to_standard(range(first.ndim), plan.layout))


def _transpose(gradient: Array, other: Array, which: int, plan: _Plan, dtype: Any) -> Array:
    roles = plan.roles[2], plan.roles[1 - which], plan.roles[which]
    return _convolution(gradient, other, plan._replace(roles=roles), dtype)


def _vectorize(
    operands: Sequence[Array], axes: Sequence[int | None], plan: _Plan, dtype: Any
) -> tuple[Array, int]:
    """One mapped operand lengthens the axis that it shares with the result. Two add groups."""
    mapped = {which: axis for which, axis in enumerate(axes) if axis is not None}
    which, axis = next(iter(mapped.items()))
    count, result_role = operands[which].shape[axis], plan.roles[2]
    if count == 0:
        pairs = zip(operands, axes, strict=True)
        one = (each if own is None else each.sum(own) for each, own in pairs)
        return _convolution(*one, plan, dtype)[None][:0], 0

    def place(role: int, partner: int) -> tuple[int, int]:
        """The axis that takes the mapped one, and into how many runs that splits it."""
        if len(mapped) == 2:
            return _GROUPED_AXES[role], 1
        shared = _SHARED_AXES[role, partner]
        return shared, plan.groups if shared == _GROUPED_AXES[role] else 1

    folded = [
        _fold(array, mapped[index], *place(plan.roles[index], result_role))
        if index in mapped
        else array
        for index, array in enumerate(operands)
    ]
    groups = plan.groups * count if len(mapped) == 2 else plan.groups
    result = _convolution(*folded, plan._replace(groups=groups), dtype)
    target, runs = place(result_role, plan.roles[which])
    before, (extent, *after) = result.shape[:target], result.shape[target:]
    result = result.reshape(*before, runs, count, extent // (runs * count), *after)
    result = jnp.moveaxis(result, target + 1, target)
    return result.reshape(*before, count, extent // count, *after), target


def _fold(array: Array, mapped: int, target: int, runs: int) -> Array:
    """The axis `target` becomes (runs, mapped, the rest), merged."""
    array = jnp.moveaxis(array, mapped, target)
    before, (count, extent, *after) = array.shape[:target], array.shape[target:]
    array = array.reshape(*before, count, runs, extent // runs, *after)
    return jnp.swapaxes(array, target, target + 1).reshape(*before, count * extent, *after)


_convolution = bilinear("convolution", _shape_of, _compute, _transpose, _vectorize)
