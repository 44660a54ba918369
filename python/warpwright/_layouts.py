"""The orders of a convolution's axes: in an array's shape, and in its memory.

The two are independent. PyTorch's channels_last tensors have channels_first shapes, for example.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Layout: TypeAlias = Literal["channels_last", "channels_first", "batch_last"]
LAYOUTS: tuple[Layout, ...] = ("channels_last", "channels_first", "batch_last")  # As ww_layout.

Shape: TypeAlias = tuple[int, ...]
Placed: TypeAlias = tuple[Shape, Shape]  # A shape and its strides.


def _axes(layout: Layout, rank: int) -> Shape:
    """From the outermost, as positions in (n, c, *image). A filter's k and c go like n and c."""
    image = range(2, rank)
    orders = {"channels_last": (0, *image, 1), "batch_last": (1, *image, 0)}
    return orders.get(layout, (0, 1, *image))


def to_standard(values: Sequence[int], layout: Layout) -> Shape:
    axes = _axes(layout, len(values))
    return tuple(values[axes.index(axis)] for axis in range(len(values)))


def from_standard(values: Sequence[int], layout: Layout) -> Shape:
    return tuple(values[axis] for axis in _axes(layout, len(values)))


def _is_dense(array: Placed, named: Layout, memory: Layout) -> bool:
    shape, strides = (from_standard(to_standard(values, named), memory) for values in array)
    expected = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent > 1 and stride != expected:
            return 0 in shape
        expected *= extent
    return True


@dataclass(frozen=True)
class Storage:
    """The layout that all of a call's arrays have in memory, and how to make a result in it."""

    layout: int  # A ww_layout.
    dense_shape: Shape
    permutation: Shape | None  # From the dense array to the result, if they differ.


def find_storage(arrays: Mapping[str, Placed], named: Layout, result_shape: Shape) -> Storage:
    possible = sorted(LAYOUTS, key=lambda layout: layout != named)
    for position, (name, array) in enumerate(arrays.items()):
        fitting = [layout for layout in possible if _is_dense(array, named, layout)]
        if not fitting:
            reason = f", like {' and '.join([*arrays][:position])}" if position else ""
            raise ValueError(
                f"{name} has the strides {array[1]} for the shape {array[0]}, "
                f"but it must be dense in the order {' or '.join(possible)}{reason}"
            )
        possible = fitting
    memory = possible[0]
    places = from_standard(to_standard(range(len(result_shape)), memory), named)
    dense_shape = from_standard(to_standard(result_shape, named), memory)
    return Storage(LAYOUTS.index(memory), dense_shape, None if memory == named else places)
