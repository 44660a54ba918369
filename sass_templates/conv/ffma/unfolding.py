"""Where each element of the unfolded matrix lies in a channels_last tensor.

A row of that matrix is a pixel of the result, and a column is a tap and a channel. An element's
byte offset is the sum of a part for its row and a part for its column. So is its `place`: its three
coordinates, packed in one word, each under a guard bit that a negative coordinate borrows.

    inward  = |1|1         z|1          y|1         x|    The element is inside the tensor
    outward = |1|1 depth-1-z|1 height-1-y|1 width-1-x|    if both keep all their guard bits.

The top bit is one more guard, which the kernel clears for a row or column beyond the matrix.

Each part is linear in the digits of its index, and so in the index and three of its quotients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul

from generator.expand import Argument, Expr, Value, ceil_log2, define, maximum, minimum, u32
from generator.expand.expression import expression

from ...products.ffma.partition import divisor
from ...products.ffma.tile import WORD


@dataclass(frozen=True, eq=False, kw_only=True)
class Axis:
    """The coordinate is origin + pixel * pixel_step + tap * tap_step."""

    extent: Expr
    origin: Expr
    pixels: Expr
    pixel_step: Value
    taps: Expr
    tap_step: Expr

    @property
    def bits(self) -> Expr:
        """Below the guard bit."""
        window = (self.taps - 1) * self.tap_step
        least = self.origin + minimum(window, 0)
        most = self.origin + (self.pixels - 1) * self.pixel_step + maximum(window, 0)
        return ceil_log2(maximum(most + 1, self.extent - minimum(least, 0)))


def _wrapped(value: Value) -> Expr:
    """The kernel adds and multiplies modulo 2^32."""
    return (expression(value) % 2**32 + 2**32) % 2**32


class Unfolding:
    def __init__(self, images: Expr, channels: Expr, axes: Sequence[Axis]) -> None:
        """`axes` are w, h and d."""
        self.channels, self.axes = channels, axes
        self._bits = [define(f"bits_{x}", axis.bits) for x, axis in zip("whd", axes, strict=True)]
        *self._pitches, self._image_bytes = accumulate(
            (axis.extent for axis in axes), mul, initial=channels * WORD
        )
        self.size = self._image_bytes * images
        w, h, d = axes
        self.rows = define("unfolded_rows", images * d.pixels * h.pixels * w.pixels)
        self.columns = define("unfolded_columns", d.taps * h.taps * w.taps * channels)

    def requires(self) -> list[tuple[Value, str]]:
        return [
            (self.size <= 2**32, "the tensor that it unfolds must be at most 4 GiB"),
            (
                sum(self._bits) + len(self._bits) < 32,
                "the padded image's sides, each rounded up to a power of 2, must multiply to at "
                "most 2^28",
            ),
        ]

    def arguments(self, moving_rows: bool) -> dict[str, Argument]:
        """The main loop moves along the rows or along the columns; the other index is fixed."""
        axes = self.axes
        shifts = accumulate((bits + 1 for bits in self._bits[:-1]), initial=expression(0))
        units = [1 << shift for shift in shifts]
        guards = [unit << bits for unit, bits in zip(units, self._bits, strict=True)]
        guards.append(expression(2**31))

        def along(field: str, scales: Sequence[Expr]) -> list[Expr]:
            return [getattr(axis, field) * x for axis, x in zip(axes, scales, strict=True)]

        rows = _index(
            "moving" if moving_rows else "fixed",
            [axis.pixels for axis in axes],
            offset=[*along("pixel_step", self._pitches), self._image_bytes],
            place=[*along("pixel_step", units), 0],
        )
        columns = _index(
            "fixed" if moving_rows else "moving",
            [self.channels, axes[0].taps, axes[1].taps],
            offset=[WORD, *along("tap_step", self._pitches)],
            place=[0, *along("tap_step", units)],
        )
        last = sum(along("extent", units)) - sum(units)
        return {
            **rows,
            **columns,
            "origin_offset": u32(_wrapped(sum(along("origin", self._pitches)))),
            "origin_place": u32(_wrapped(sum(along("origin", units)) + sum(guards))),
            "guards": u32(sum(guards)),
            "mirror": u32(_wrapped(last + 2 * sum(guards))),
        }


def _index(name: str, radices: Sequence[Expr], **weights: Sequence[Value]) -> dict[str, Argument]:
    """The inverses that give an index's quotients, and their weights, from its digits'."""
    arguments = {}
    for level, product in enumerate(accumulate(radices, mul), 1):
        arguments[f"{name}_inverse{level}"] = divisor("by", product)["by_inverse"]
    for quantity, of_digits in weights.items():
        wrapped = [define(f"{name}_{quantity}{i}", _wrapped(x)) for i, x in enumerate(of_digits)]
        carried: list[Value] = [
            0,
            *(radix * weight for radix, weight in zip(radices, wrapped, strict=False)),
        ]
        for level, (weight, carry) in enumerate(zip(wrapped, carried, strict=True)):
            arguments[f"{name}_{quantity}{level}"] = u32(_wrapped(weight - carry))
    return arguments
