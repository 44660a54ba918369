"""How the kernels with the channels last cut the images into bands."""

from generator.expand import Arguments, Expr, Knob, ceil_div, conv, define, i32, round_up, u32

from ...common.divisor import divisor
from .window import RUN, Window

# A warp's instructions beside its multiply-adds: to start a band, and for a step.
_BAND, _STEP = 300, 50


class Bands:
    def __init__(self, window: Window, most_rows: list[int]) -> None:
        self._window = window
        h, w = window.axes
        even_share = ceil_div(h.covered, ceil_div(h.covered, Knob("rows", most_rows)))
        self.rows = define("rows_of_band", round_up(even_share, window.up))
        self._in_strip = define("bands", ceil_div(h.covered, self.rows))
        self._strips = define("strips", ceil_div(w.covered, window.width))
        self.count = define("items", conv.n * self._in_strip * self._strips)

    def arguments(self, **channel_counts: Expr) -> Arguments:
        """The last members of a Layer, among which are its divisors for the channels."""
        return {
            "rows": i32(self.rows),
            **{name: divisor(count) for name, count in channel_counts.items()},
            "strips": divisor(self._strips),
            "bands": divisor(self._in_strip),
            "items": u32(self.count),
        }

    def instructions(self, per_value: int) -> Expr:
        """Of one band, with so many for each value that a step reads or writes."""
        window = self._window
        values = window.down * window.group * window.span + window.up * window.width
        products = self.rows * (RUN * window.weights) // window.up
        return _BAND + window.steps(self.rows) * (_STEP + per_value * values) + products
