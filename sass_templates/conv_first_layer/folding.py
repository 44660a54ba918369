"""A first layer as a convolution with many channels, few taps and no stride.

Its input is packed once, padded, with the rows of one vertical stride interleaved. A cell is then
as many of those columns as `outputs` horizontal strides: one pixel of the folded image, whose
channels are (column, row, channel). A row of the product holds `outputs` neighbouring output
pixels, and the filter is copied for each of them, a stride further along, into a window of whole
cells.

    input    | a b c d | e f g h |      3 taps, stride 1, outputs = 4: a window of two cells
    filter   | x x x . | . . . . |      output 0
             | . x x x | . . . . |      output 1, and so on
"""

from generator.expand import Expr, Knob, Workspace, ceil_div, conv, define, round_up, select

from ..conv_wgmma.gather import Images
from ..conv_wgmma.operands import CHANNELS_LAST, batch_first, in_order, with_batch
from ..convolution.axes import WINDOWS, Digit, Window, like_filter, like_input, like_output
from ..convolution.layout_change import LayoutChange, Work

SIZE = 2
CELL_MULTIPLE = 16  # Elements in the least box.


class Folding:
    def __init__(self) -> None:
        self.outputs = Knob("outputs", [1, 2, 4, 8, 16])
        self.cell_width = define("cell_width", self.outputs * conv.stride_w)
        pixels = self.cell_width * conv.stride_h
        multiple: Expr | int = CELL_MULTIPLE
        for factor in (2, 4, 8, 16):
            multiple = select(pixels % factor == 0, CELL_MULTIPLE // factor, multiple)
        self.channels = define("padded_c", round_up(select(conv.c == 3, 4, conv.c), multiple))
        self.column_elements = define("column_elements", conv.stride_h * self.channels)

        self.row_outputs = define("row_outputs", ceil_div(conv.q, self.outputs))
        reach = conv.s + self.cell_width - conv.stride_w
        taps_w, taps_h = ceil_div(reach, self.cell_width), ceil_div(conv.r, conv.stride_h)
        self.w = Window("w", self.row_outputs + taps_w - 1, taps_w, self.row_outputs, pad=0)
        self.h = Window("h", conv.p + taps_h - 1, taps_h, conv.p, pad=0)
        self.window_row = define("window_row", taps_w * self.cell_width * self.column_elements)
        self.window_elements = define("window_elements", self.window_row * taps_h * conv.t)
        self.rows = conv.n * conv.m * conv.p * self.row_outputs
        # Whether the channels-last output already is the product's matrix.
        self.output_fits = CHANNELS_LAST & (conv.q % self.outputs == 0)

    def _columns(self, count: Expr | int) -> list[Digit]:
        return [
            Digit(self.channels, c=1, limit=conv.c),
            Digit(conv.stride_h, h=1),
            Digit(count, w=1),
        ]

    def images(self) -> tuple[Images, Work]:
        width = self.w.size * self.cell_width
        rows = [Digit(self.h.size, h=conv.stride_h), Digit(conv.d, d=1), Digit(conv.n, n=1)]
        pitch = width * self.column_elements
        folded = Workspace("folded_input", conv.n * conv.d * self.h.size * pitch * SIZE)
        change = LayoutChange(
            form="folded_input",
            tensor=like_input(conv.input),
            origin=(-conv.pad_w, -conv.pad_h, 0),
            rows=batch_first(in_order(rows, pitch)),
            columns=in_order(self._columns(width)),
            runs_along_rows=conv.layout == "batch_last",
        )
        cell = self.cell_width * self.column_elements
        return Images(folded, 1, cell, (self.w, self.h, WINDOWS[2])), change.pack(folded, SIZE)

    def filter(self) -> LayoutChange:
        """A row for each output of a cell and each filter."""
        copies = [Digit(conv.k, n=1), Digit(self.outputs, w=-conv.stride_w)]
        columns = self._columns(self.w.taps * self.cell_width)
        return LayoutChange(
            form="folded_filter",
            tensor=like_filter(conv.filter),
            rows=in_order(copies, self.window_elements),
            columns=in_order([*columns, Digit(self.h.taps, h=conv.stride_h), Digit(conv.t, d=1)]),
        )

    def unfold_filter(self, sums: Workspace) -> Work:
        """Adds up the gradients of a tap's copies."""
        return LayoutChange(
            form="folded_filter",
            tensor=like_filter(conv.result),
            rows=[Digit(conv.k, n=1, dense=self.window_elements)],
            columns=[
                *in_order(self._columns(conv.s)),
                *in_order(
                    [Digit(self.h.taps, h=conv.stride_h), Digit(conv.t, d=1)], self.window_row
                ),
            ],
        ).finish_parts(
            sums,
            when=1,
            parts=self.outputs,
            stride=conv.k * self.window_elements + conv.stride_w * self.column_elements,
        )

    def output(self, pointer: Expr, pitch: Expr) -> LayoutChange:
        """The output or its gradient as the product's matrix."""
        cells = [Digit(self.row_outputs, w=self.outputs), Digit(conv.p, h=1), Digit(conv.m, d=1)]
        return LayoutChange(
            form="folded_output",
            tensor=like_output(pointer),
            rows=with_batch(cells, pitch),
            columns=in_order([Digit(conv.k, c=1), Digit(self.outputs, w=1)]),
            runs_along_rows=~CHANNELS_LAST,
        )
