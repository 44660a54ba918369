"""How tensors reach TMA: in place if they are channels-last and aligned, else packed.

f32_split always packs, and its planes then count as further groups.
"""

from dataclasses import dataclass, replace

from generator.expand import Expr, Workspace, conv, define, round_up, select

from ..shared.axes import (
    CHANNELS_LAST,
    Digit,
    Number,
    Tensor,
    in_order,
    pixels_of,
    product,
    with_batch,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work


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
    multiple: Number,
    size: int,
    groups: Expr = conv.groups,
    planes: int = 1,
    is_portable: bool = False,
) -> Operand:
    """An input or an output gradient, with each group's channels padded to a multiple."""
    padded = define(f"{name}_channels", round_up(channels, multiple))
    has_vectors = CHANNELS_LAST & (alignment >= 16)
    is_packed = define(f"packs_{name}", 1 if planes > 1 else ~has_vectors | (padded != channels))
    pitch = planes * groups * padded
    packed = Workspace(
        f"packed_{name}", is_packed * conv.n * product(tensor.extents) * pitch * size
    )
    change = LayoutChange(
        form="activations",
        tensor=tensor,
        rows=with_batch(pixels_of(tensor), pitch),
        columns=in_order([Digit(padded, c=1, limit=channels), Digit(groups, c=channels)]),
        runs_along_rows=~CHANNELS_LAST,
        is_portable=is_portable,
    )
    if planes > 1:
        has_vectors &= channels % 8 == 0
        splitting = change.pack(packed, size, plane=groups * padded, has_vectors=has_vectors)
        return Operand(packed, padded, splitting)
    pointer = select(is_packed, packed, tensor.pointer)
    return Operand(pointer, padded, change.pack(packed, size, is_packed))


def prepared_filter(
    change: LayoutChange, size: int, when: Number = 1, planes: int = 1
) -> tuple[Expr, Work]:
    """The filter to multiply by, and the step that prepares it."""
    elements = product(digit.extent for digit in change.rows + change.columns)
    when = 1 if planes > 1 else when
    prepared = conv.prepared_filter(when * planes * elements * size)
    plane = elements if planes > 1 else None
    packing = change.pack(prepared, size, when, plane=plane, marks_zeros=True)
    cost = {name: select(conv.constant_filter, 0, term) for name, term in packing.cost.items()}
    return select(when, prepared, conv.filter), replace(packing, cost=cost)
