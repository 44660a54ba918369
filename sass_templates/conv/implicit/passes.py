"""The three passes as products.

| Pass            | Rows                   | Columns  | Terms                        |
|-----------------|------------------------|----------|------------------------------|
| forward         | output pixels          | filters  | channels and taps            |
| input gradient  | a phase's input pixels | channels | filters and the phase's taps |
| filter gradient | channels and taps      | filters  | output pixels                |
"""

from collections.abc import Iterable
from dataclasses import replace

from generator.expand import Expr, ceil_div, conv, gcd, maximum, minimum, size_of

from ..shared.axes import BATCH_LAST, CHANNELS_LAST, LATER_PADS, WINDOWS
from .operands import InPlace, Source, Sources
from .places import STAY, Axis, Bounds, Digit, Move, View, either
from .product import Operand, Product, period


def forward(sources: Sources) -> Product:
    groups, x = sources.groups, sources.input()
    weights = sources.filter(groups.k)
    y = Source(conv.result, conv.output_strides, groups.k)
    pixels = [
        Digit(i.outputs, a=x.pixel(i) * i.stride, result=Move(y.pixel(i).offset)) for i in WINDOWS
    ]
    taps = [Digit(i.taps, a=x.pixel(i) * i.dilation, b=weights.pixel(i)) for i in WINDOWS]
    channel = Digit(x.channels, a=x.channel, b=weights.channel)
    return Product(
        form="forward",
        rows=Axis("rows", with_batch(pixels, Digit(conv.n, a=x.image, result=y.image))),
        columns=Axis("columns", [Digit(groups.k, b=weights.image, result=y.channel)]),
        depth=Axis("depth", _with_channel(sources, taps, channel)),
        groups=groups.count,
        a=_padded_input(x, groups.count, runs_along_depth=CHANNELS_LAST),
        b=Operand(
            pointer=weights.pointer,
            view=View(group=weights.image * groups.k),
            elements=conv.k * conv.taps * weights.channels,
            runs_along_depth=~BATCH_LAST,
        ),
        result=View(group=y.group, bounds=Bounds("result", (1, 1, 1))),
        result_elements=conv.n * conv.k * conv.output_pixels,
        is_packed=_are_quads(groups.k),
        runs_along_rows=~CHANNELS_LAST,
        has_zeros=groups.merged > 1,
        preparation=weights.packing + x.packing,
    )


def input_gradient(sources: Sources) -> Product:
    """All phases have the rows of the longest, so a shorter one overhangs the input."""
    groups, dy = sources.groups, sources.output_gradient()
    weights = sources.filter(dy.channels)
    dx = Source(conv.result, conv.input_strides, groups.c)
    pixels = [
        Digit(ceil_div(i.size, i.stride), a=dy.pixel(i), result=dx.pixel(i) * i.stride)
        for i in WINDOWS
    ]
    taps = [
        Digit(
            ceil_div(i.taps, period(i)),
            a=dy.pixel(i) * -(i.dilation // gcd(i.stride, i.dilation)),
            b=weights.pixel(i) * period(i),
        )
        for i in WINDOWS
    ]
    overhangs = [((i.taps - 1) * i.dilation + 2 * i.stride - 2) // i.stride for i in WINDOWS]
    far_overhangs = [
        overhang + ceil_div(maximum(-later, 0), i.stride)
        for overhang, later, i in zip(overhangs, LATER_PADS, WINDOWS, strict=True)
    ]
    return Product(
        form="input_gradient",
        rows=Axis("rows", with_batch(pixels, Digit(conv.n, a=dy.image, result=dx.image))),
        columns=Axis("columns", [Digit(groups.c, b=weights.channel, result=dx.channel)]),
        depth=Axis("depth", [Digit(dy.channels, a=dy.channel, b=weights.image), *taps]),
        groups=groups.count,
        a=Operand(
            pointer=dy.pointer,
            view=View(
                origin=total(dy.pixel(i) * (i.pad // i.stride) for i in WINDOWS),
                group=dy.group,
                phase=[dy.pixel(i) for i in WINDOWS],
                bounds=Bounds("source", [i.outputs for i in WINDOWS], overhangs, far_overhangs),
            ),
            elements=conv.n * conv.output_pixels * groups.count * dy.channels,
            runs_along_depth=CHANNELS_LAST,
        ),
        b=Operand(
            pointer=weights.pointer,
            view=View(group=weights.image * dy.channels, phase=[weights.pixel(i) for i in WINDOWS]),
            elements=groups.count * dy.channels * conv.taps * weights.channels,
            runs_along_depth=BATCH_LAST,
        ),
        result=View(
            group=dx.group,
            phase=[dx.pixel(i) for i in WINDOWS],
            bounds=Bounds("result", [i.size for i in WINDOWS]),
        ),
        result_elements=conv.n * conv.c * conv.input_pixels,
        is_packed=_are_quads(groups.c),
        runs_along_rows=~CHANNELS_LAST,
        phases=WINDOWS,
        has_zeros=groups.merged > 1,
        preparation=weights.packing + dy.packing,
    )


def filter_gradient(sources: Sources) -> Product:
    """The result's one coordinate is the channel within the filter's own group. Its bound drops the
    sums of padded channels, and those between two merged groups."""
    groups, x, dy = sources.groups, sources.input(), sources.output_gradient()
    dw = Source(conv.result, conv.filter_strides, conv.group_c)
    own_channel = replace(dw.channel, w=1)
    taps = [
        Digit(i.taps, a=x.pixel(i) * i.dilation, result=Move(dw.pixel(i).offset)) for i in WINDOWS
    ]
    pixels = [Digit(i.outputs, a=x.pixel(i) * i.stride, b=dy.pixel(i)) for i in WINDOWS]
    image = Digit(conv.n, a=x.image, b=dy.image)
    filters = [
        Digit(conv.group_k, b=dy.channel, result=dw.image),
        Digit(groups.merged, result=dw.image * conv.group_k + own_channel * -conv.group_c),
    ]
    channel = Digit(x.channels, a=x.channel, result=own_channel)
    is_in_place = isinstance(sources, InPlace)
    return Product(
        form="filter_gradient",
        rows=Axis("rows", _with_channel(sources, taps, channel)),
        columns=Axis("columns", filters),
        depth=Axis("depth", with_batch(pixels, image) if is_in_place else [*pixels, image]),
        groups=groups.count,
        a=_padded_input(x, groups.count, runs_along_depth=~CHANNELS_LAST),
        b=Operand(
            pointer=dy.pointer,
            view=View(group=dy.group),
            elements=conv.n * conv.output_pixels * groups.count * dy.channels,
            runs_along_depth=~CHANNELS_LAST,
        ),
        result=View(
            group=dw.image * groups.k,
            bounds=Bounds("result", (conv.group_c, 1, 1), (x.channels, 0, 0)),
        ),
        result_elements=conv.k * conv.group_c * conv.taps,
        runs_along_rows=~BATCH_LAST,
        preparation=x.packing + dy.packing,
    )


PASSES = {x.__name__: x for x in (forward, input_gradient, filter_gradient)}


def total(moves: Iterable[Move]) -> Move:
    return sum(moves, STAY)


def with_batch(pixels: list[Digit], image: Digit) -> list[Digit]:
    """The digits of a pixel and of its image, in the order of the problem's layout."""
    return either(BATCH_LAST, [image, *pixels], [*pixels, image])


def _with_channel(sources: Sources, taps: list[Digit], channel: Digit) -> list[Digit]:
    """The digits of a tap and of its channel, in the order of the filter that is read."""
    if isinstance(sources, InPlace):
        return either(CHANNELS_LAST, [channel, *taps], [*taps, channel])
    return [channel, *taps]


def _padded_input(x: Source, groups: Expr, runs_along_depth: Expr) -> Operand:
    view = View(
        origin=total(x.pixel(i) * -i.pad for i in WINDOWS),
        group=x.group,
        bounds=Bounds("source", [i.size for i in WINDOWS], [i.pad for i in WINDOWS], LATER_PADS),
    )
    return Operand(
        pointer=x.pointer,
        view=view,
        elements=conv.n * conv.input_pixels * groups * x.channels,
        runs_along_depth=runs_along_depth,
    )


def _are_quads(channels: Expr) -> Expr:
    alignment = minimum(conv.align_result, conv.align_addend)
    return CHANNELS_LAST & (channels % 4 == 0) & (alignment >= 4 * size_of(conv.type_result))
