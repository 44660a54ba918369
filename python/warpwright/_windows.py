"""Checks the arguments that convolution and pooling share."""

import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

from ._layouts import (
    LAYOUTS,
    Layout,
    Placed,
    Shape,
)
from ._native import View

PerAxis: TypeAlias = int | Sequence[int]

_TYPES = ("float32", "float16", "bfloat16")


def placements_of(views: Mapping[str, View]) -> tuple[tuple[str, Placed], ...]:
    return tuple((name, (view.shape, view.strides)) for name, view in views.items())


def frozen_axes(name: str, value: PerAxis) -> int | Shape:
    if type(value) is int:
        return value
    try:
        if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0:
            return tuple(map(operator.index, cast(Sequence[int], value)))
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but it takes only integers") from None


def common_type(views: Mapping[str, View]) -> str:
    (first, view), *others = views.items()
    if view.dtype not in _TYPES:
        raise TypeError(f"{first} has the type {view.dtype}, but must have {' or '.join(_TYPES)}")
    for name, other in others:
        if other.dtype != view.dtype:
            raise TypeError(f"{name} has the type {other.dtype}, but {first} has {view.dtype}")
    return view.dtype


def image_rank(shape: Sequence[int]) -> int:
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            f"x has the shape {tuple(shape)}, but it needs a batch, channels and 1 to 3 more axes"
        )
    return len(shape) - 2


def common_rank(shapes: Mapping[str, Shape], layout: Layout) -> int:
    require_choice("layout", layout, LAYOUTS)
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


def require_shapes(shapes: Mapping[str, Shape], expected: Mapping[str, Shape]) -> None:
    for name, shape in expected.items():
        if shapes.get(name, shape) != shape:
            raise ValueError(f"{name} has the shape {shapes[name]}, but it must have {shape}")


def require_choice(name: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise ValueError(f"{name} is {given!r}, but it must be one of {', '.join(choices)}")
