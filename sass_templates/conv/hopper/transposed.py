"""The input gradient as a convolution of the output gradient.

Input pixels that lie a stride apart meet the same taps. So a row of the product is a patch of the
input, some strides long on each side, and its columns are the channels of each of the patch's
pixels. The filter is spread over those columns, with zeros where a pixel does not meet a tap. With
stride 1 and patches of one pixel, that is just the filter, transposed and reversed.
"""

from dataclasses import dataclass

from generator.expand import Expr, all_of, any_of, ceil_div, conv, minimum

from ..shared.axes import (
    BATCH_LAST,
    WINDOWS,
    Digit,
    Number,
    Window,
    in_order,
    like_filter,
    product,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from .gather import in_cells
from .groups import UNMERGED, Groups


@dataclass(frozen=True, eq=False)
class Side:
    """A patch along one axis, `strides` strides long. Patches start where windows do."""

    forward: Window
    strides: Number = 1
    # How many pixels of the output gradient are read as one.
    cell: Number = 1

    @property
    def length(self) -> Number:
        return self.strides * self.forward.stride

    @property
    def reached(self) -> Expr:
        """How many of its pixels meet a tap at all."""
        x = self.forward
        return self.length - x.stride + minimum(x.stride, x.taps)

    @property
    def earlier(self) -> Number:
        """How many windows that start before the patch reach into it."""
        return (self.forward.taps - 1) // self.forward.stride

    @property
    def origin(self) -> Number:
        """The first patch's first pixel."""
        return -(self.forward.pad % self.forward.stride)

    @property
    def window(self) -> Window:
        """Over the output gradient."""
        return (
            self._by_pixels if isinstance(self.cell, int) else in_cells(self._by_pixels, self.cell)
        )

    @property
    def first_tap(self) -> Number:
        """The tap by which the window's first pixel meets the patch's."""
        lead = (
            0 if isinstance(self.cell, int) else self.window.pad * self.cell - self._by_pixels.pad
        )
        return (self.earlier + lead) * self.forward.stride

    @property
    def _by_pixels(self) -> Window:
        x = self.forward
        return Window(
            x.name,
            size=x.outputs,
            taps=self.earlier + self.strides,
            outputs=ceil_div(x.size - self.origin, self.length),
            pad=self.earlier * x.dilation - x.pad // x.stride,
            stride=self.strides,
            dilation=x.dilation,
        )

    @property
    def patches(self) -> Digit:
        return Digit.along(self.forward, self.window.outputs, self.length)


IS_STRIDED = any_of(*(x.stride > 1 for x in WINDOWS))


def spread_filter(
    sides: list[Side],
    group_c: Expr,
    group_k: Expr,
    groups: Groups = UNMERGED,
    is_portable: bool = False,
) -> LayoutChange:
    """The numbers of channels include padding."""
    taps = [Digit.along(x.forward, x.window.taps * x.cell, -x.forward.stride) for x in sides]
    depth = [*groups.filters(group_k), *taps]
    pixels = [Digit.along(x.forward, x.reached) for x in sides]
    columns = [*groups.channels(group_c), *pixels, Digit(groups.count, n=groups.k)]
    return LayoutChange(
        form="spread_filter",
        tensor=like_filter(conv.filter),
        origin=tuple(x.first_tap for x in sides),
        rows=in_order(columns, product(digit.extent for digit in depth)),
        columns=in_order(depth),
        runs_along_rows=~BATCH_LAST,
        is_portable=is_portable,
    )


def has_zeros(sides: list[Side]) -> Expr:
    return any_of(*(x.reached * x.window.taps * x.cell != x.forward.taps for x in sides))


def limits(sides: list[Side]) -> Work:
    is_plain = all_of(*((x.length == 1) | (x.forward.dilation == 1) for x in sides))
    reason = "the input gradient takes no stride and dilation along the same axis"
    return Work(requires=[(is_plain, reason)])
