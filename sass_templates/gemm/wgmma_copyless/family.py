"""Products on Hopper's tensor cores that other families would first copy into the workspace."""

from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    ceil_log2,
    define,
    device,
    gemm,
    i32,
    maximum,
    minimum,
    round_up,
)

from ...common.custom import Customisable
from ...common.divisor import divisor
from ...common.epilogue import epilogue_arguments, epilogue_context, output_layout
from ...products.hopper.elements import ELEMENTS
from ...products.hopper.launch import type_requirements
from ...products.hopper.sources import A, B
from ...products.wgmma_split.product import SplitProduct
from . import ragged
from .cost import Work
from .ragged import FIRST_ROWS, Requirement
from .sides import DEPTH, FIRST, FIRST_IS_A, SECOND

THREADS, WIDTH_STEP = 384, 32
MOST_SHARED_BYTES, BARRIER_BYTES, SLOT_BYTES = 227 * 1024, 2048, 4096
MOST_BLOCKS = 65535  # Along a grid's y and z.


@dataclass(frozen=True)
class GemmWgmmaCopyless(Customisable):
    type: Literal["f16", "bf16", "f32_split"]
    rows: Literal[64, 128, 256]  # Of the second operand in a tile. The first has 128.

    @property
    def least_width(self) -> int:
        """Narrower tiles are for the variant with half the rows."""
        return WIDTH_STEP + (self.rows // 2 if self.rows > 64 else 0)

    @property
    def split_slots(self) -> int:
        """The widest tile has no shared memory left for split-K."""
        return self.rows // 8 if self.rows <= 128 else 0

    def shared_bytes(self, stages: int) -> int:
        return (
            stages * ragged.stage_bytes(self.rows) + self.split_slots * SLOT_BYTES + BARRIER_BYTES
        )

    @property
    def stages(self) -> int:
        return max(x for x in range(2, 9) if self.shared_bytes(x) <= MOST_SHARED_BYTES)

    def variant(self) -> Variant:
        name = f"gemm_wgmma_copyless_{self.type}_{FIRST_ROWS}x{self.rows}x{DEPTH}"
        if self.type == "f32_split":  # Stored specs may ask for it. Copying was always faster.
            tile, epilogue, rounding = (FIRST_ROWS, self.rows), self.epilogue, self.rounding
            copying = SplitProduct(self.type, tile, epilogue=epilogue, rounding=rounding).variant()
            return self.renamed(replace(copying, name=name), copying.steps)
        launch = Launch(self)
        macros = {
            "STORED": ELEMENT_TYPES[self.type].cuda,
            "ROWS": self.rows,
            "LEAST_WIDTH": self.least_width,
            "STAGES": self.stages,
            "SPLIT_SLOTS": self.split_slots,
            "SHARED_BYTES": self.shared_bytes(self.stages),
            **epilogue_context(self),
        }
        kernel = Kernel(name + self.suffix, "gemm/wgmma_copyless/ragged.cu", "sm_90a", macros)
        variant = Variant(
            name=name,
            tile=(self.rows, FIRST_ROWS, DEPTH),
            supports=[gemm.c_with_equal_rows],
            requires=[*type_requirements(ELEMENTS[self.type]), *launch.requires()],
            cost=launch.cost(),
            steps=[launch.step(kernel)],
        )
        return self.renamed(variant, variant.steps)


class Launch:
    """The knobs, and the host's half of block.cuh."""

    def __init__(self, family: GemmWgmmaCopyless) -> None:
        self.family = family
        one, period = Expr("1"), SECOND.period
        self.parts = Knob("parts", [1, 2, 4, 8]) if family.split_slots else one
        self.pair = Knob("pair", [1, 2]) if family.rows > 64 else one
        # Lower tiles can fill more SMs.
        lower = family.rows * 3 // 4 // WIDTH_STEP * WIDTH_STEP
        most_rows = Knob("tile_rows", [family.rows, lower])

        phase_rows = ceil_div(SECOND.extent, period)
        phase_tiles = ceil_div(phase_rows, most_rows)
        even_rows = round_up(ceil_div(phase_rows, phase_tiles), 8 * self.pair)
        self.tile_rows = define("even_rows", even_rows)
        self.first_tiles = define("first_tiles", ceil_div(FIRST.extent, FIRST_ROWS))
        self.second_tiles = define("second_tiles", phase_tiles * period)
        self.steps = define("steps", ceil_div(gemm.k + ragged.LEAD, DEPTH))
        self.grid = [
            round_up(self.first_tiles, self.pair),
            self.second_tiles,
            gemm.batch * self.parts,
        ]
        self.blocks = define("blocks", self.grid[0] * self.grid[1] * self.grid[2])

    def requires(self) -> list[Requirement]:
        # TMA's coordinates are signed 32-bit numbers, and a row of a map may be 8 lines.
        is_small = maximum(gemm.m, gemm.n, gemm.k, gemm.lda, gemm.ldb) < 2**27
        spans = [(x.stride * gemm.batch, minimum(x.leading << 30, 2**37)) for x in (A, B)]
        is_near = all_of(*((span >= 0) & (span < most) for span, most in spans))
        is_split = self.parts > 1
        slots = round_up(self.tile_rows // 8, self.parts)
        return [
            (~gemm.batch_invariant, "its order of summation is its own"),
            (~gemm.sum_batch, "it does not sum a batch"),
            (gemm.k > 0, "k must not be 0"),
            ((gemm.align_a >= 16) & (gemm.align_b >= 16), "A and B must start on 16 bytes"),
            (is_small, "extents and leading dimensions must be below 2^27"),
            (is_near, "a batch must run forwards, over under 2^30 rows and 2^37 elements"),
            *ragged.requires(),
            (maximum(*self.grid[1:]) <= MOST_BLOCKS, "there are too many tiles or matrices"),
            (self.pair <= self.first_tiles, "a pair needs two tiles of the first operand"),
            (~is_split | (self.pair == 1), "a cluster is a pair or splits k, not both"),
            (
                self.parts <= minimum(self.steps, device.sm_count),
                "each part needs a step and an SM",
            ),
            (~is_split | (slots <= self.family.split_slots), "the parts must fit shared memory"),
            (~is_split | (self.blocks <= 2 * device.sm_count), "the GPU is full without a split"),
        ]

    def step(self, kernel: Kernel) -> Step:
        return Step(
            kernel=kernel,
            grid=self.grid,
            block=[THREADS],
            cluster=[self.pair, 1, self.parts],
            shared_bytes=self.family.shared_bytes(self.family.stages),
            dependent=1,
            arguments={
                "operands": ragged.arguments(self.tile_rows, self.pair),
                "jobs": {
                    "first_extent": i32(FIRST.extent),
                    "second_extent": i32(SECOND.extent),
                    "tile_rows": i32(self.tile_rows),
                    "period_log": i32(ceil_log2(SECOND.period)),
                    "parts_log": i32(ceil_log2(self.parts)),
                    "part_steps": i32(self.steps // self.parts),
                    "longer_parts": i32(self.steps % self.parts),
                },
                "cluster": {
                    "pair": i32(self.pair),
                    "parts": i32(self.parts),
                    "blocks": divisor(self.pair * self.parts),
                },
                "output": {
                    "layout": output_layout(),
                    "epilogue": epilogue_arguments(self.family),
                    "first_is_a": i32(FIRST_IS_A),
                },
            },
        )

    def cost(self) -> dict[str, Value]:
        width = maximum(round_up(self.tile_rows, WIDTH_STEP), self.family.least_width)
        steps = ceil_div(self.steps, self.parts)
        return Work(
            self.blocks, steps, self.tile_rows, width, self.pair, self.parts, self.family.is_custom
        ).cost()
