"""The three passes as the products that product.cu computes.

| Pass            | Rows             | Columns  | Terms                        |
|-----------------|------------------|----------|------------------------------|
| forward         | output pixels    | filters  | channels and taps            |
| input gradient  | a phase's pixels | channels | filters and the phase's taps |
| filter gradient | channels, taps   | filters  | output pixels                |

Where the windows tile the input, its gradient has a row for each window instead, and a column for
each pixel and channel under it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from generator.expand import (
    Expr,
    Value,
    all_of,
    ceil_div,
    conv,
    define,
    select,
)
from generator.expand.expression import expression

from ..shared.axes import CHANNELS_LAST, LATER_PADS, WINDOWS, Number, Window
from ..shared.work import Work
from .copies import PACKS, turned_input
from .window import Axis, Dense, Layer

_MOST_PHASES = 8  # Along an axis.
_FILTER_STRIDES: tuple[Number, Number] = (1, conv.s)


@dataclass(frozen=True, eq=False, kw_only=True)
class Product:
    layer: Layer
    source: Expr
    source_alignment: Expr
    dense: Dense
    sums_pixels: bool = False
    # Of the result: the channels of a group, the elements of a channel, and those of a channel
    # that are columns along w and h.
    channels: Expr
    plane: Expr
    window: tuple[Number, Number] = (1, 1)
    # Whether the rows of a channel are its neighbouring elements.
    has_dense_rows: Value = 1
    preparation: Work = field(default_factory=Work)

    @property
    def rows(self) -> Expr:
        return self.layer.taps if self.sums_pixels else self.layer.pixels


def forward(packet: int) -> Product:
    layer = _over_input(conv.input_pixels, packet, _FILTER_STRIDES)
    weights = Dense(
        pointer=conv.filter,
        alignment=conv.align_filter,
        columns=conv.group_k,
        group_stride=conv.group_k * layer.taps,
        column_stride=layer.taps,
        term_stride=conv.taps,
    )
    return Product(
        layer=layer,
        source=conv.input,
        source_alignment=conv.align_input,
        dense=weights,
        channels=conv.group_k,
        plane=conv.output_pixels,
    )


def input_gradient(packet: int) -> Product:
    windows = WINDOWS[:2]
    is_tiled = define(
        "is_tiled",
        all_of(
            *((x.taps == x.stride) & (x.size == x.outputs * x.taps) for x in windows),
            *((x.pad == 0) & (x.dilation == 1) for x in windows),
        ),
    )
    w, h = (_backwards(x, by, is_tiled) for x, by in zip(windows, _FILTER_STRIDES, strict=True))
    weights = Dense(
        pointer=conv.filter,
        alignment=conv.align_filter,
        columns=define("columns", conv.group_c * select(is_tiled, conv.taps, 1)),
        origin=-(w.taps - 1) * w.filter_step - (h.taps - 1) * h.filter_step,
        group_stride=conv.group_k * conv.group_c * conv.taps,
        column_stride=select(is_tiled, 1, conv.taps),
        term_stride=conv.group_c * conv.taps,
        has_runs=0,
    )
    return Product(
        layer=Layer(w, h, conv.group_k, conv.output_pixels, packet),
        source=conv.output_gradient,
        source_alignment=conv.align_output_gradient,
        dense=weights,
        channels=conv.group_c,
        plane=conv.input_pixels,
        window=(select(is_tiled, conv.s, 1), select(is_tiled, conv.r, 1)),
        has_dense_rows=(conv.stride_w == 1) & (conv.stride_h == 1),
        preparation=Work(
            requires=[
                (
                    all_of(*((x.stride == 1) | (x.dilation == 1) for x in windows)),
                    "an axis must not have both a stride and a dilation",
                ),
                (
                    (w.phases <= _MOST_PHASES) & (h.phases <= _MOST_PHASES),
                    f"a stride must equal the filter, or be at most {_MOST_PHASES}",
                ),
            ]
        ),
    )


def filter_gradient(packet: int) -> Product:
    """It also takes channels last, from copies of both tensors."""
    source, plane, turning = turned_input(packet)
    layer = _over_input(plane, packet, (conv.filter_strides.w, conv.filter_strides.h))
    gradient = Dense(
        pointer=conv.output_gradient,
        alignment=conv.align_output_gradient,
        columns=conv.group_k,
        group_stride=conv.group_k * conv.output_pixels,
        column_stride=conv.output_pixels,
        term_stride=conv.k * conv.output_pixels,
        has_runs=~CHANNELS_LAST,
    )
    needs_copy = ~CHANNELS_LAST | PACKS, "channels last needs packs = 1"
    return Product(
        layer=layer,
        source=source,
        source_alignment=select(CHANNELS_LAST, 16, conv.align_input),
        dense=gradient,
        sums_pixels=True,
        channels=conv.group_k,
        plane=layer.taps,
        has_dense_rows=~CHANNELS_LAST | (conv.taps == 1),
        preparation=Work(requires=[needs_copy]) + turning,
    )


PASSES = {x.__name__: x for x in (forward, input_gradient, filter_gradient)}


def _over_input(plane: Expr, packet: int, filter_strides: Sequence[Number]) -> Layer:
    w, h = (
        Axis(
            pixels=expression(x.outputs),
            sources=expression(x.size),
            stride=x.stride,
            origin=expression(-x.pad),
            dilation=expression(x.dilation),
            taps=expression(x.taps),
            has_padding=(x.pad > 0) | (later > 0),
            filter_stride=filter_stride,
            filter_step=filter_stride,
            results=expression(x.outputs),
        )
        for x, later, filter_stride in zip(WINDOWS, LATER_PADS, filter_strides, strict=False)
    )
    return Layer(w, h, conv.group_c, plane, packet)


def _backwards(x: Window, filter_stride: Number, is_tiled: Expr) -> Axis:
    """The taps run from the filter's last, so that they move forwards in the output gradient."""
    taps = define(f"phase_taps_{x.name}", ceil_div(x.taps, x.stride))
    return Axis(
        pixels=define(f"phase_pixels_{x.name}", ceil_div(x.size, x.stride)),
        sources=expression(x.outputs),
        stride=1,
        origin=x.pad // x.stride - (taps - 1) * x.dilation,
        dilation=expression(x.dilation),
        taps=taps,
        has_padding=1,
        phases=define(f"phases_{x.name}", select(is_tiled, 1, x.stride)),
        pad_remainder=x.pad % x.stride,
        long_phases=(x.taps - 1) % x.stride + 1,
        filter_stride=filter_stride,
        filter_step=-x.stride * filter_stride,
        results=expression(x.size),
        result_step=x.stride,
    )
