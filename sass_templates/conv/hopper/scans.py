"""For kernels that walk the taps themselves: what a pass reads, in which order, and for where."""

from dataclasses import dataclass

from generator.expand import Expr, conv, define
from generator.expand.expression import expression

from ...products.hopper.tiling import Tiling
from ..shared.axes import (
    BATCH_LAST,
    WINDOWS,
    Digit,
    Number,
    Tensor,
    in_order,
    like_filter,
    like_input,
    like_output,
    pixels_of,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from . import transposed
from .gather import Images
from .operands import prepared_filter
from .passes import (
    can_transpose_filter,
    channel_multiple,
    forward_filter,
    input_images,
    output_gradient,
)
from .products import Filter


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan:
    # The steps that come first.
    work: Work
    images: Images
    filter: Filter
    # The channels of a group that are summed over, and those of the result.
    summed: Expr
    columns: Expr
    result: Tensor
    # The first phase's rows in an image of the result.
    origin: tuple[Number, ...] = (0, 0, 0)
    rows: list[Digit]
    phases: tuple[Number, ...] = (1, 1, 1)
    # Where in its window a phase's first tap lies, and which way the others follow.
    shifts: tuple[Number, ...] = (0, 0, 0)
    direction: int = 1


def forward(tiling: Tiling) -> Scan:
    x = input_images(tiling.element, channel_multiple(tiling.element, is_loose=1))
    weights, preparing = forward_filter(x.channels, tiling.element)
    return Scan(
        work=preparing + x.packing,
        images=Images(x.pointer, conv.groups, x.channels, WINDOWS),
        filter=Filter(weights),
        summed=conv.group_c,
        columns=conv.group_k,
        result=like_output(conv.result),
        rows=[Digit.along(x, x.outputs, expression(1)) for x in WINDOWS],
    )


def input_gradient(tiling: Tiling) -> Scan:
    dy = output_gradient(tiling.element, channel_multiple(tiling.element, is_loose=1))
    sides = [transposed.Side(x) for x in WINDOWS]
    in_place = define("filter_in_place", can_transpose_filter(tiling))
    tensor = like_filter(conv.filter)
    transposing = LayoutChange(
        form="transposed_filter",
        tensor=tensor,
        rows=in_order(
            [Digit(conv.group_c, c=1), Digit(conv.groups, n=conv.group_k)], conv.taps * dy.channels
        ),
        columns=in_order([Digit(dy.channels, n=1, limit=conv.group_k), *pixels_of(tensor)]),
        runs_along_rows=~BATCH_LAST,
    )
    weights, preparing = prepared_filter(transposing, tiling.element.size, ~in_place)
    return Scan(
        work=transposed.limits(sides) + preparing + dy.packing,
        images=Images(dy.pointer, conv.groups, dy.channels, tuple(x.window for x in sides)),
        filter=Filter(weights, in_place),
        summed=conv.group_k,
        columns=conv.group_c,
        result=like_input(conv.result),
        origin=tuple(x.origin for x in sides),
        rows=[x.patches for x in sides],
        phases=tuple(x.stride for x in WINDOWS),
        shifts=tuple(x.earlier * x.forward.dilation for x in sides),
        direction=-1,
    )
