"""The host's half of dense_tiles.cuh."""

from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    round_up,
    select,
    u32,
)

from ...common.divisor import divisor
from ...common.tile_order import tile_order
from .launch import Launch

PIECE_UNIT = 64  # Rows. Consumers have a loop for each multiple of it.


class DenseLaunch(Launch):
    """A launch of `linear` that never splits k, and cuts the tiles of its last wave instead."""

    def _part_counts(self) -> list[int]:
        return []

    @cached_property
    def _wave(self) -> Expr:
        return define("wave", maximum(device.sm_count // self.pair, 1))

    @cached_property
    def _jobs(self) -> Expr:
        return define("jobs", self.row_tiles * self.column_jobs)

    @cached_property
    def _last_jobs(self) -> Expr:
        """Those of a last wave that is not full."""
        return define("last_jobs", self._jobs % self._wave)

    @cached_property
    def _piece_rows(self) -> Expr:
        most_pieces = maximum(self._wave // self._last_jobs, 1)
        return define("piece_rows", round_up(ceil_div(self.height, most_pieces), PIECE_UNIT))

    @cached_property
    def pieces(self) -> Expr:
        return define("pieces", maximum(ceil_div(self.height, self._piece_rows), 1))

    @cached_property
    def most_jobs(self) -> Expr:
        return define("turns", self._jobs + self._last_jobs * (self.pieces - 1))

    @cached_property
    def box_rows(self) -> Expr:
        return define("piece_box_rows", select(self.pieces > 1, PIECE_UNIT, super().box_rows))

    @cached_property
    def usual_height(self) -> Expr:
        """The mean over the waves."""
        saved = maximum(self.height - self._piece_rows, 0)
        return define("usual_height", self.height - saved // ceil_div(self._jobs, self._wave))

    def _order(self) -> Arguments:
        bands = ceil_div(self.row_tiles, ceil_div(self.band_rows, self.tile_rows))
        return {
            "jobs": tile_order(self.row_tiles, self.column_jobs, ceil_div(self.row_tiles, bands)),
            "whole_jobs": u32(self._jobs - self._last_jobs),
            "turns": u32(self.most_jobs),
            "pieces": divisor(self.pieces),
            "rows": i32(self.rows),
            "tile_rows": i32(self.height),
            "piece_rows": i32(self._piece_rows),
            "terms": i32(self.terms),
        }
