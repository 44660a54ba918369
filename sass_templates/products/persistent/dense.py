"""The host's half of dense_tiles.cuh."""

from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Value,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    minimum,
    round_up,
    select,
    u32,
)
from generator.expand.members import Tensor

from ...common.divisor import divisor
from ..layer.view import Layer
from .launch import Geometry, Launch, Requirement

PIECE_UNIT = 64  # Rows.


class DenseLaunch(Launch):
    """A launch of `linear`. Its tiles are known, so it can fit them to the number of SMs."""

    def __init__(
        self, geometry: Geometry, layer: Layer, output: Tensor, terms: Value, cuts: bool = True
    ) -> None:
        super().__init__(geometry, layer, output, terms)
        self.cuts = cuts and geometry.rows > max(PIECE_UNIT, geometry.width_step)

    @property
    def order_type(self) -> str:
        return "DenseTiles"

    @cached_property
    def parts(self) -> Expr:
        geometry = self.geometry
        if geometry.is_upright and geometry.rows == 128 and not geometry.stores_directly:
            return Knob("parts", [1, 2])
        counts = [x for x in (1, 2, 3, 4, 8) if x <= geometry.split_slots]
        return Knob("parts", counts) if counts else Expr("1")

    @cached_property
    def tile_rows(self) -> Expr:
        """Lower tiles can fill the last wave."""
        most = self.geometry.rows
        heights = range(most, most - 64, -self.geometry.width_step)
        return Knob("tile_rows", heights) if most > 64 and len(heights) > 1 else Expr(str(most))

    @cached_property
    def _starts_early(self) -> Expr:
        return Knob("early", [1, 0])

    @cached_property
    def _is_short(self) -> Expr:
        """Whether the kernel's start and end are much of its time."""
        return define("is_short", self._jobs * self.cluster <= 2 * device.sm_count)

    @property
    def _may_store_directly(self) -> Value:
        return self._is_short if self.geometry.split_slots > 0 else 0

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
        if not self.cuts:
            return self.height
        most_pieces = select(self.parts > 1, 1, maximum(self._wave // self._last_jobs, 1))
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

    def requires(self) -> list[Requirement]:
        most, slots = self.geometry.rows, self.geometry.split_slots
        tests = [
            *super().requires(),
            (self._starts_early | self._is_short, "a long kernel always starts early"),
        ]
        if isinstance(self.tile_rows, Knob):
            taller = self.tile_rows + self.geometry.width_step
            is_new = (taller > most) | (self.row_tiles > ceil_div(self.rows, taller))
            tests.append((is_new, "a taller tile divides the rows in the same way"))
        if isinstance(self.parts, Knob):
            tests += [
                ((self.parts == 1) | (self.pair == 1), "a cluster is a pair or splits k, not both"),
                ((self.parts - 1) * self._part_terms < self.terms, "each part needs some of k"),
            ]
        if slots > 0:
            eights = ceil_div(minimum(self.height, self.rows), 8)
            tests.append(
                (round_up(eights, self.parts) <= slots, "the parts must fit shared memory")
            )
        return tests

    @property
    def _part_terms(self) -> Expr:
        return self.part_steps * self.geometry.depth

    def _order(self) -> Arguments:
        bands = ceil_div(self.row_tiles, ceil_div(self.band_rows, self.tile_rows))
        band_tiles = define("band_tiles", ceil_div(self.row_tiles, bands))
        return {
            "band_jobs": divisor(band_tiles * self.column_jobs),
            "band_tiles": divisor(band_tiles),
            "last_band_tiles": divisor(maximum(self.row_tiles % band_tiles, 1)),
            "whole_bands": u32(self.row_tiles // band_tiles),
            "whole_jobs": u32(self._jobs - self._last_jobs),
            "turns": u32(self.most_jobs),
            "pieces": divisor(self.pieces),
            "rows": i32(self.rows),
            "tile_rows": i32(self.height),
            "piece_rows": i32(self._piece_rows),
            "terms": i32(self.terms),
            "part_terms": i32(minimum(self._part_terms, self.terms)),
        }
