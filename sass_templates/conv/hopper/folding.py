"""The forward pass and the filter gradient, with neighbouring outputs in one row of the product.

That multiplies the filters, and lets the outputs share what they load. The filter is copied for
each output, a stride further along, into a window that is filled up with zeros. The images may be
folded too, so that one of their pixels is a cell: some columns of some rows, with the channels
(column, row, channel).

    input    | a b c d | e f g h |      3 taps, stride 1, 4 outputs: a window of two cells
    filter   | x x x . | . . . . |      output 0
             | . x x x | . . . . |      output 1, and so on
"""

from dataclasses import dataclass

from generator.expand import Expr, Workspace, ceil_div, conv, define, round_up, select, size_of
from generator.expand.expression import expression
from generator.expand.window import Strides

from ..shared.axes import (
    CHANNELS_LAST,
    Digit,
    Number,
    Tensor,
    in_order,
    like_filter,
    like_output,
    with_batch,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from .gather import Images
from .kernels import SplitPixels
from .operands import prepared_filter
from .products import Filter, Sums, Windows, sum_over_pixels, sum_over_windows

SIZE = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Folding:
    outputs: Expr
    images: Images
    packing: Work
    # A cell's sides, and the channels of one of its pixels, with padding.
    cell_width: Number
    cell_height: Number
    channels: Expr
    # The columns by which a window starts before its first output's first tap.
    lead: Number = 0

    def forward(self, tiling: Windows) -> Work:
        copies = [Digit(conv.k, n=1), Digit(self.outputs, w=-conv.stride_w)]
        spread = LayoutChange(
            form="folded_filter",
            tensor=like_filter(conv.filter),
            origin=(-self.lead, 0, 0),
            rows=in_order(copies, self._window_elements),
            columns=in_order([*self._window_row(self._window_width), *self._window_rows]),
        )
        weights, preparing = prepared_filter(spread, SIZE)
        bias, repeating = repeated_bias(conv.k, self.outputs, self._output_fits)
        sums = Sums(self._rows, self.outputs * conv.k, 1, self._output_fits, bias=bias)
        multiplying = sum_over_windows(tiling, self.images, Filter(weights, has_zeros=1), sums)
        finishing = self._output(conv.result, sums.pitch).finish(
            sums.slice, sums.is_staged, CHANNELS_LAST & (conv.k % 4 == 0)
        )
        return preparing + repeating + self.packing + multiplying + finishing

    def filter_gradient(self, tiling: SplitPixels) -> Work:
        rows = self.outputs * conv.k
        pitch = round_up(rows, 16 // SIZE)
        in_place = self._output_fits & (conv.align_output_gradient >= 16) & (pitch == rows)
        is_packed = define("packs_gradient", ~in_place)
        packed = Workspace("packed_gradient", is_packed * self._rows * pitch * SIZE)
        change = self._output(conv.output_gradient, pitch)
        packing = change.pack(packed, SIZE, is_packed, marks_zeros=True)
        sums = Sums(rows, self._window_elements, 1, is_direct=0)
        gradient = select(is_packed, packed, conv.output_gradient)
        has_zeros = conv.q % self.outputs != 0  # For the outputs that do not exist.
        multiplying = sum_over_pixels(tiling, self.images, gradient, pitch, sums, has_zeros)

        column = self.cell_height * self.channels
        adding_copies = LayoutChange(
            form="folded_filter",
            tensor=like_filter(conv.result),
            origin=(-self.lead, 0, 0),
            rows=[Digit(conv.k, n=1, dense=self._window_elements)],
            columns=[
                *in_order(self._window_row(self.lead + conv.s)),
                *in_order(self._window_rows, self._window_width * column),
            ],
        ).finish_parts(
            sums.slice, self.outputs, conv.k * self._window_elements + conv.stride_w * column
        )
        return self.packing + packing + multiplying + adding_copies

    @property
    def _rows(self) -> Expr:
        return conv.n * conv.m * conv.p * ceil_div(conv.q, self.outputs)

    @property
    def _output_fits(self) -> Expr:
        """Whether the output already is the product's matrix."""
        return CHANNELS_LAST & (conv.q % self.outputs == 0)

    @property
    def _window_width(self) -> Number:
        return self.images.windows[0].taps * self.cell_width

    @property
    def _window_rows(self) -> list[Digit]:
        return [
            Digit(self.images.windows[1].taps, h=expression(self.cell_height)),
            Digit(conv.t, d=1),
        ]

    @property
    def _window_elements(self) -> Expr:
        rows = self.images.windows[1].taps * self.cell_height * conv.t
        return define("window_elements", self._window_width * rows * self.channels)

    def _window_row(self, width: Number) -> list[Digit]:
        return cells(self.channels, self.cell_height, width)

    def _output(self, pointer: Expr, pitch: Expr) -> LayoutChange:
        """The output or its gradient as the product's matrix."""
        along = Digit(ceil_div(conv.q, self.outputs), w=self.outputs)
        return LayoutChange(
            form="folded_output",
            tensor=like_output(pointer),
            rows=with_batch([along, Digit(conv.p, h=1), Digit(conv.m, d=1)], pitch),
            columns=in_order([Digit(conv.k, c=1), Digit(self.outputs, w=1)]),
            runs_along_rows=~CHANNELS_LAST,
        )


def cells(channels: Expr, height: Number, width: Number) -> list[Digit]:
    """A row of them, `width` columns long."""
    return [
        Digit(channels, c=1, limit=conv.c),
        Digit(expression(height), h=1),
        Digit(width, w=1),
    ]


def repeated_bias(channels: Expr, copies: Expr, when: Number = 1) -> tuple[Expr, Work]:
    """Copies of the bias side by side, for a GEMM whose rows each hold several pixels."""
    is_repeated = define("repeats_bias", conv.has_bias & when & (copies > 1))
    size = size_of(conv.type_result)
    repeated = Workspace("biases", is_repeated * round_up(copies * channels * size, 16))
    # It is copied by halves, whatever its type.
    change = LayoutChange(
        form="bias",
        tensor=Tensor(conv.bias, (1, 1, 1), Strides(*map(expression, (0, 1, 0, 0, 0)))),
        rows=[Digit(1)],
        columns=in_order([Digit(channels * size // SIZE, c=1), Digit(copies)]),
    )
    return select(is_repeated, repeated, conv.bias), change.pack(repeated, SIZE, is_repeated)
