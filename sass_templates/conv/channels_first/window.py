"""The host's half of window.cuh: the axes of a pass, and the size of its patches."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Value,
    conv,
    define,
    gcd,
    i32,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    u32,
)
from generator.expand.expression import expression

from ..implicit.places import index_divisor
from ..shared.axes import Number

ADDRESS_BITS = 18  # Of a place. The others stand for taps.

# Whole images are copied once for all taps. Rows are copied for each row of taps, but without the
# rest of a wide image, or the rows that a stride skips.
BY_ROWS = Knob("by_rows", [0, 1])


def divisor(value: Number) -> Arguments:
    return index_divisor(value, is_wide=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Axis:
    """Pixel p of the longest phase meets its tap t at origin + p * stride + t * dilation."""

    pixels: Expr
    sources: Expr
    stride: Number
    origin: Expr
    dilation: Expr
    taps: Expr
    has_padding: Value
    phases: Number = 1
    pad_remainder: Number = 0
    long_phases: Number = 1
    filter_stride: Number
    filter_step: Number
    results: Expr
    result_step: Number = 1

    @property
    def bits(self) -> Expr:
        return select(self.has_padding, self.taps, 0)

    def arguments(self, first_bit: Number) -> Arguments:
        first = select(self.has_padding, 1 << expression(first_bit), 0)
        return {
            "pixels": divisor(self.pixels),
            "sources": i32(self.sources),
            "stride": i32(self.stride),
            "origin": i32(self.origin),
            "dilation": divisor(self.dilation),
            "first_bit": u32(first),
            "bits": u32((first << self.bits) - first),
            "phases": divisor(self.phases),
            "pad_remainder": i32(self.pad_remainder),
            "long_phases": i32(self.long_phases),
            "most_taps": divisor(self.taps),
            "fewer_taps": divisor(maximum(self.taps - 1, 1)),
            "filter_stride": i32(self.filter_stride),
            "filter_step": i32(self.filter_step),
            "results": i32(self.results),
            "result_step": i32(self.result_step),
        }


@dataclass(frozen=True, eq=False)
class Layer:
    """Lengths count elements, of which `packet` fill 16 bytes."""

    w: Axis
    h: Axis
    channels: Expr  # That a group sums over.
    plane: Expr  # Between the channels of the source.
    packet: int

    @property
    def image(self) -> Expr:
        return conv.groups * self.channels * self.plane

    @cached_property
    def pixels(self) -> Expr:
        return define("pixels", conv.n * self.h.pixels * self.w.pixels)

    @cached_property
    def taps(self) -> Expr:
        """Of all a group's channels, in the longest phase."""
        return define("group_taps", self.channels * self.h.taps * self.w.taps)

    @property
    def phases(self) -> Number:
        return self.w.phases * self.h.phases

    def line_length(self, pixels: int) -> Expr:
        """The most that a range of so many pixels needs, if it starts at a multiple of that."""
        width, stride = self.w.pixels, self.w.stride
        after_row = select(BY_ROWS, 0, maximum(self._row_step - width * stride, 0))
        after_segment = maximum(self._segment_pitch - self._segment_span - stride - after_row, 0)
        segments = _crossings(pixels, self._segment_pixels, self.pixels)
        span = (
            (minimum(pixels, self.pixels) - 1) * stride
            + _crossings(pixels, width, self.pixels) * after_row
            + segments * after_segment
            + minimum(segments, 1) * (self.packet - self._segment_alignment)
        )
        return define("line_length", round_up(span + self._reach + self.packet, self.packet))

    def lines(self, taps: int) -> Expr:
        """The most that a range of so many taps has, likewise."""
        line = self.w.taps * select(BY_ROWS, 1, self.h.taps)
        # A shorter phase has fewer taps in a line.
        fewest = maximum(self.w.taps - 1, 1) * select(BY_ROWS, 1, maximum(self.h.taps - 1, 1))
        in_phases = minimum((taps + fewest - 2) // fewest + 1, self.taps // line, taps)
        alone = _crossings(taps, line, self.taps) + 1
        return define("lines", select(self.phases > 1, in_phases, alone))

    def requires(self) -> list[tuple[Value, str]]:
        w, h = self.w, self.h
        return [
            (
                w.bits + h.bits <= 32 - ADDRESS_BITS,
                f"the filter's padded sides must add up to at most {32 - ADDRESS_BITS} taps",
            ),
            (conv.n * self.image % self.packet == 0, "the images must end on 16 bytes"),
            (
                (h.pixels * h.stride + h.taps * h.dilation + conv.pad_h) * w.sources
                + self._segment_pitch
                + conv.pad_w
                < 2**30,
                "a padded image must have under 2^30 pixels",
            ),
            (
                (BY_ROWS == 1) | ((w.pixels - 1) * w.stride <= self._row_step),
                "with by_rows = 0, a row of windows must not be wider than a stride of rows",
            ),
            ((BY_ROWS == 0) | (h.pixels * h.taps > 1), "by_rows = 1 needs more than one row"),
        ]

    def arguments(self, line_pitch: Expr) -> Arguments:
        return {
            "w": self.w.arguments(ADDRESS_BITS),
            "h": self.h.arguments(ADDRESS_BITS + self.w.bits),
            "channels": u32(self.channels),
            "plane": u32(self.plane),
            "image": u32(self.image),
            "row_step": u32(self._row_step),
            "tap_row_step": u32(self._tap_row_step),
            "by_rows": u32(BY_ROWS),
            "segment_pixels": divisor(self._segment_pixels),
            "image_segments": divisor(select(BY_ROWS, self.h.pixels, 1)),
            "segment_pitch": divisor(self._segment_pitch),
            "line_pitch": u32(line_pitch),
            "reach": u32(self._reach),
        }

    @property
    def _row_step(self) -> Expr:
        return self.h.stride * self.w.sources

    @property
    def _tap_row_step(self) -> Expr:
        return self.h.dilation * self.w.sources

    @property
    def _segment_pixels(self) -> Expr:
        return self.w.pixels * select(BY_ROWS, 1, self.h.pixels)

    @cached_property
    def _segment_span(self) -> Expr:
        """From its first pixel to its last."""
        rows = select(BY_ROWS, 0, (self.h.pixels - 1) * self._row_step)
        return define("segment_span", rows + (self.w.pixels - 1) * self.w.stride)

    @cached_property
    def _segment_alignment(self) -> Expr:
        """All segments start a multiple of this apart, in all phases."""
        between_images = gcd(self.image, self.packet)
        alignment = select(BY_ROWS, gcd(self._row_step, between_images), between_images)
        return define("segment_alignment", select(self.phases > 1, 1, alignment))

    @cached_property
    def _reach(self) -> Expr:
        between_planes = gcd(self.plane, self.packet)
        has_rows = (BY_ROWS == 1) & (self.h.taps > 1)
        lead = self.packet - select(
            has_rows, gcd(self._tap_row_step, between_planes), between_planes
        )
        rows = select(BY_ROWS, 0, (self.h.taps - 1) * self._tap_row_step)
        return define("reach", lead + rows + (self.w.taps - 1) * self.w.dilation)

    @cached_property
    def _segment_pitch(self) -> Expr:
        origin, alignment = self.h.origin * self.w.sources + self.w.origin, self._segment_alignment
        lead = self.packet - alignment + (origin % alignment + alignment) % alignment
        length = lead + self._segment_span + self._reach + 1
        return define("segment_pitch", round_up(length, self.packet))


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense:
    """The operand without padding. See channels_first::Dense."""

    pointer: Expr
    alignment: Expr
    columns: Expr
    origin: Number = 0
    group_stride: Expr
    column_stride: Expr
    term_stride: Expr
    # Whether a column's terms follow one another, in runs that are `column_stride` long.
    has_runs: Value = 1

    def is_aligned(self, size: int, to: int) -> Expr:
        return (self.alignment >= to) & (self.column_stride * size % to == 0) & self.has_runs

    def arguments(self, pointer: Expr) -> Arguments:
        names = ("columns", "origin", "group_stride", "column_stride", "term_stride")
        return {"data": ptr(pointer), **{name: u32(getattr(self, name)) for name in names}}


def _crossings(count: int, period: Expr, total: Expr) -> Expr:
    """How often a range can pass from one period to the next, if it starts at a multiple of its
    `count`, and all ranges have `total` members."""
    return minimum(period - gcd(period, count) + count - 1, total - 1) // period
