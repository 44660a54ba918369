"""The host's half of kernel.cuh: a kernel's geometry, and the launch of a problem on it."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    reject_unless,
    round_up,
    select,
    size_of,
    u32,
)
from generator.expand.members import Tensor

from ...common.activation import ACTIVATION_CODES
from ...common.divisor import divisor
from ..layer.view import Layer
from .inputs import Matrix, is_addressable

Requirement = tuple[Value, str]

TILE_WEIGHTS, ROW_UNIT, THREADS = 128, 16, 384
SM_SHARED_BYTES, BARRIER_BYTES, SLOT_BYTES = 228 * 1024, 1024, 4096
MOST_STAGES = 16  # The next kernel is let start only so many trips to memory before the end.


@dataclass(frozen=True)
class Geometry:
    """How a kernel spends its shared memory and registers."""

    type: str  # Of the output.
    rows: int  # The most in a tile.
    depth: int  # The terms in a stage.
    stage_bytes: int
    width_step: int = ROW_UNIT  # The kernel has a loop for each multiple of so many rows.
    blocks_per_sm: int = 1
    is_upright: bool = False  # See upright.cuh.
    holds_output: bool = True  # Whether registers can keep half a tile during the next one.
    places: int = TILE_WEIGHTS  # The rows of the weights in a tile.
    stores_directly: bool = False  # See direct.cuh, which alone can have fewer places.

    def __post_init__(self) -> None:
        reject_unless(
            self.rows in (16, 32, 64, 128, 192, 256),
            "rows must be 16, 32 or a multiple of 64 up to 256",
        )
        reject_unless(self.stages >= 2, "two stages must fit shared memory")

    @property
    def split_slots(self) -> int:
        return (
            max(self.rows // 8, 4 if self.blocks_per_sm > 1 else 8)
            if self.rows <= 128 and not self.is_upright
            else 0
        )

    @property
    def chunk_stages(self) -> int:
        if self.stores_directly:
            return 1  # It is not used, but a ring cannot be empty.
        chunks = -(-self.rows // 64)
        return -(-chunks // 2) if self.holds_output or self.split_slots else chunks

    @property
    def _fixed_bytes(self) -> int:
        chunks = self.chunk_stages * min(self.rows, 64) * 2 * TILE_WEIGHTS
        return chunks + self.split_slots * SLOT_BYTES + BARRIER_BYTES

    @property
    def stages(self) -> int:
        available = SM_SHARED_BYTES // self.blocks_per_sm - 1024  # The driver keeps 1 KiB a block.
        return min((available - self._fixed_bytes) // round_stage(self.stage_bytes), MOST_STAGES)

    @property
    def shared_bytes(self) -> int:
        return self._fixed_bytes + self.stages * round_stage(self.stage_bytes)

    def context(self) -> dict[str, object]:
        """The macros of kernel.cuh."""
        return {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda, "ROWS": self.rows,
            "WIDTH_STEP": self.width_step, "STAGES": self.stages, "CHUNK_STAGES": self.chunk_stages,
            "SPLIT_SLOTS": self.split_slots, "BLOCKS_PER_SM": self.blocks_per_sm,
            "SHARED_BYTES": self.shared_bytes, **ACTIVATION_CODES,
        }  # fmt: skip


def round_stage(size: int) -> int:
    """A swizzled tile starts on 1,024 bytes."""
    return -(-size // 1024) * 1024


class Launch:
    """A geometry applied to a problem whose result is `output`, with sums of `terms`.

    This is the launch of `experts`, which dense.py refines for `linear`. An output of three axes
    has a matrix for each group, and takes the order GroupedTerms.
    """

    def __init__(self, geometry: Geometry, layer: Layer, output: Tensor, terms: Value) -> None:
        self.geometry, self.layer, self.output, self.terms = geometry, layer, output, terms
        self.rows, self.columns = output.extents[-2:]
        self.has_grouped_terms = len(output.extents) == 3
        self.has_grouped_rows = layer.is_grouped and not self.has_grouped_terms

        most = geometry.rows
        self.pair = Knob("pair", [2, 1]) if most >= 64 else Expr("1")
        self.band_rows = Knob("band_rows", [2048, 1024, 4096]) if most > 128 else Expr("2048")

        tile_columns = select(layer.is_gated, geometry.places // 2, geometry.places)
        self.column_tiles = define("column_tiles", ceil_div(self.columns, tile_columns))
        self.column_jobs = ceil_div(self.column_tiles, self.pair)
        self.row_tiles = define("row_tiles", ceil_div(self.rows, self.tile_rows))
        self.cluster = self.pair * self.parts
        self.part_steps = define("part_steps", ceil_div(terms, geometry.depth * self.parts))
        # The height of the tallest tile, if the rows are one group.
        self.height = define("height", round_up(ceil_div(self.rows, self.row_tiles), ROW_UNIT))

    @cached_property
    def parts(self) -> Expr:
        """Into how many parts a cluster splits k."""
        return Expr("1")

    @cached_property
    def tile_rows(self) -> Expr:
        return Expr(str(self.geometry.rows))

    @cached_property
    def _starts_early(self) -> Expr:
        return Expr("1")

    @property
    def _may_store_directly(self) -> Value:
        return 0

    @property
    def order_type(self) -> str:
        return "GroupedTerms" if self.has_grouped_terms else "GroupedRows"

    @cached_property
    def most_jobs(self) -> Expr:
        """Each group, and the rows beyond the groups, may end in a tile that is not full."""
        groups, tiles = self.layer.group_count, self.row_tiles
        if self.has_grouped_rows:
            tiles = minimum(tiles + groups, self.rows)
        return define("jobs", tiles * self.column_jobs * (groups if self.has_grouped_terms else 1))

    @cached_property
    def box_rows(self) -> Expr:
        """Of the input. A group's height is unknown here, so it is loaded in small boxes."""
        box = min(self.geometry.rows, 32) if self.layer.is_grouped else self.height // self.pair
        # Boxes that hang far outside the tensor load slowly.
        return define("box_rows", minimum(box, maximum(self.rows, 1)))

    @cached_property
    def usual_row_tiles(self) -> Expr:
        """Groups are uneven, so the last tile of each is partly empty."""
        if not self.has_grouped_rows:
            return self.row_tiles * self.layer.group_count
        groups = minimum(self.layer.group_count, self.rows)
        return define(
            "usual_row_tiles", maximum(self.rows // self.tile_rows + groups * 2 // 3, groups, 1)
        )

    @cached_property
    def usual_height(self) -> Expr:
        if not self.has_grouped_rows:
            return self.height
        return define("usual_height", round_up(ceil_div(self.rows, self.usual_row_tiles), ROW_UNIT))

    def input_rows(self, tensor: Tensor, matrix: Matrix) -> Arguments:
        """An InputRows."""
        panel = 128 // size_of(tensor.type)
        return {
            "map": matrix.map((panel, self.box_rows), when=~self.layer.is_gathered),
            "box_rows": divisor(self.box_rows),
            "matrix": self.layer.gathered(tensor),
        }

    def requires(self) -> list[Requirement]:
        tests: list[Requirement] = [
            (self.most_jobs < 2**30, "there must be under 2^30 tiles"),
            (self.cluster <= device.sm_count, "a cluster must fit the GPU"),
            (self.pair <= self.column_tiles, "a pair needs two tiles of columns"),
            (
                (self.band_rows == 2048) | (self.rows > minimum(self.band_rows, 2048)),
                "a band must not be taller than the output",
            ),
        ]
        if self.has_grouped_rows:
            tests.append(
                ((self.pair == 1) | ~self.layer.is_gathered, "gathered rows are not shared")
            )
        if self.layer.is_grouped:
            is_near = ~self.layer.is_gathered | (self.layer.op.x.strides[0] < 2**30)
            tests.append((is_near, "gathered rows must have a stride below 2^30"))
        return tests

    def step(self, kernel: Kernel, operands: Arguments) -> Step:
        """The kernel takes a persistent::Product, of which the caller makes the first member."""
        resident = minimum(self.most_jobs, device.resident_clusters)
        return Step(
            kernel=kernel,
            grid=[select(self.parts > 1, self.most_jobs, resident) * self.cluster],
            block=[THREADS],
            cluster=[self.cluster],
            shared_bytes=self.geometry.shared_bytes,
            dependent=self._starts_early,
            arguments={
                "operands": operands,
                "order": self._order(),
                "cluster": {
                    "pair": i32(self.pair),
                    "parts": i32(self.parts),
                    "blocks": divisor(self.cluster),
                },
                "output": self._output(),
            },
        )

    def _order(self) -> Arguments:
        cutting = {
            "tile_rows": u32(self.tile_rows),
            "column_jobs": u32(self.column_jobs),
            "band": u32(ceil_div(self.band_rows, self.tile_rows)),
        }
        order = {"groups": self.layer.groups(), "cutting": cutting}
        if self.has_grouped_terms:
            return {**order, "rows": i32(self.rows)}
        return {**order, "terms": i32(self.terms)}

    def _output(self) -> Arguments:
        output = self.output
        is_aligned = define("is_output_aligned", is_addressable(output) & (self.columns % 8 == 0))
        return {
            "map": Matrix.of(output).map((64, ROW_UNIT), when=is_aligned),
            "data": ptr(output),
            "row_stride": i64(output.strides[-2]),
            "matrix_stride": i64(output.strides[0] if self.has_grouped_terms else 0),
            "is_aligned": i32(is_aligned),
            "is_direct": i32(is_aligned & self._may_store_directly),
            "epilogue": self.layer.epilogue(self.columns),
        }
