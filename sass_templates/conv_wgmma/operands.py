"""How tensors reach TMA: in place if they are channels-last and aligned, else packed."""

from dataclasses import dataclass

from generator.expand import Expr, Workspace, conv, define, round_up, select

from ..convolution.axes import (
    CHANNELS_LAST,
    Digit,
    Number,
    Tensor,
    in_order,
    pixels_of,
    product,
    with_batch,
)
from ..convolution.layout_change import LayoutChange
from ..convolution.work import Work

# Zero times infinity is NaN, so such a filter lets one reach sums that it is no term of.
ZEROS_RULED_OUT = "direct_only rules out a filter that is filled up with zeros"


@dataclass(frozen=True, eq=False)
class Operand:
    pointer: Expr
    # Of one group, with any padding.
    channels: Expr
    packing: Work


def activations(
    name: str,
    tensor: Tensor,
    alignment: Expr,
    channels: Expr,
    multiple: int,
    size: int,
    groups: Expr = conv.groups,
) -> Operand:
    """An input or an output gradient, with each group's channels padded to a multiple."""
    padded = define(f"{name}_channels", round_up(channels, multiple))
    is_packed = define(f"packs_{name}", ~CHANNELS_LAST | (alignment < 16) | (padded != channels))
    pitch = groups * padded
    packed = Workspace(
        f"packed_{name}", is_packed * conv.n * product(tensor.extents) * pitch * size
    )
    change = LayoutChange(
        form="activations",
        tensor=tensor,
        rows=with_batch(pixels_of(tensor), pitch),
        columns=in_order([Digit(padded, c=1, limit=channels), Digit(groups, c=channels)]),
        runs_along_rows=~CHANNELS_LAST,
    )
    pointer = select(is_packed, packed, tensor.pointer)
    return Operand(pointer, padded, change.pack(packed, size, is_packed))


def prepared_filter(change: LayoutChange, size: int, when: Number = 1) -> tuple[Expr, Work]:
    """The filter to multiply by, and the step that prepares it."""
    elements = product(digit.extent for digit in change.rows + change.columns)
    prepared = conv.prepared_filter(when * elements * size)
    packing = change.pack(prepared, size, when, is_timed=~conv.constant_filter)
    return select(when, prepared, conv.filter), packing
