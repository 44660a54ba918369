"""Small, skinny and single-wave products on Hopper, in a kernel that starts and ends quickly."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    define,
    gemm,
    maximum,
    minimum,
    one_of,
    reject_unless,
    round_up,
    select,
    u32,
)

from ...common.custom import Customisable
from ...common.divisor import divisor
from ...common.epilogue import epilogue_arguments, epilogue_context, is_packed, output_layout
from ...products.hopper.cost import resident_blocks
from ...products.hopper.elements import ELEMENTS
from ...products.hopper.launch import type_requirements
from ...products.hopper.sources import A, B, Source
from ...products.hopper.tiling import MAX_SHARED_BYTES
from ..pipelined.pipeline import MOST_STAGES, Factor, Pipeline
from .cost import cost_of

HEADER_BYTES, LOADERS, MOST_CLUSTER, MOST_GRID = 2048, 4, 8, 65535
HALF_SHARED_BYTES = 113 * 1024  # An SM has 228 KiB, and the driver keeps 1 KiB for each block.


def _either(condition: Value, chosen: Source, other: Source) -> Source:
    names = [field.name for field in fields(Source) if field.name != "name"]
    return Source("", *(select(condition, getattr(chosen, x), getattr(other, x)) for x in names))


@dataclass(frozen=True)
class GemmWgmmaLean(Customisable):
    type: Literal["f16", "bf16", "e4m3"]
    tile: tuple[int, int]  # Variants that differ only in its rows share a kernel.

    def __post_init__(self) -> None:
        reject_unless(self.rows in (64, 128), "a tile has 64 or 128 rows")
        reject_unless(self.width in (16, 32, 64, 96, 128, 256), "no tile has that many columns")
        reject_unless(self.width <= 2 * self.rows, "a tile of 256 columns has 128 rows")
        reject_unless(self.width <= 128 or not self.is_scaled, "e4m3 takes at most 128 columns")

    @property
    def rows(self) -> int:
        return self.tile[0]

    @property
    def width(self) -> int:
        return self.tile[1]

    @property
    def is_scaled(self) -> bool:
        return self.type == "e4m3"

    @property
    def stored(self) -> str:
        """The type of a plain output."""
        return "bf16" if self.is_scaled else self.type

    @property
    def staging_bytes(self) -> int:
        """For each consumer warp: its sums in padded rows, swapped or not."""
        return max(64 * (self.width + 8), 80 * self.width if self.width <= 32 else 0)

    @property
    def blocks_per_sm(self) -> int:
        """As far as registers decide."""
        sum_registers = self.width if self.is_scaled else self.width // 2
        return 2 if sum_registers <= 32 else 1

    @cached_property
    def is_swapped(self) -> Value:
        return define("is_swapped", gemm.m < gemm.n) if self.width <= 32 else 0

    @cached_property
    def parts(self) -> Expr:
        if self.width > 128:
            return Expr("1")
        return Knob("parts", {16: [1, 2, 3, 4, 8], 128: [1, 2, 4]}.get(self.width, [1, 2, 3, 4]))

    @cached_property
    def pipeline(self) -> Pipeline:
        """The knob's values are gemm_wgmma_split's. Four tiles share only their larger factor."""
        if self.width <= 32:
            values = [0, 1] if self.width == 32 else [0]
        elif self.width in (self.rows, 256):
            values = [0, 1, 2]
        else:
            values = [0, 1, 2, 3 if self.width > self.rows else 4]
        pairing = Knob("pairing", values) if len(values) > 1 else Expr("0")
        along_first = define("cluster_x", select(pairing == 1, 2, select(pairing == 3, 4, 1)))
        along_second = define("cluster_y", select(pairing == 2, 2, select(pairing == 4, 4, 1)))
        return Pipeline(
            Factor(_either(self.is_swapped, B, A), self.type, self.rows, along_second),
            Factor(_either(self.is_swapped, A, B), self.type, self.width, along_first),
        )

    def variant(self) -> Variant:
        pipeline, parts = self.pipeline, self.parts
        first, second = pipeline.first, pipeline.second
        cluster = [second.sharers, first.sharers, parts]
        grid = [
            round_up(first.tiles, second.sharers),
            round_up(second.tiles, first.sharers),
            gemm.batch * parts,
        ]
        blocks = define("blocks", grid[0] * grid[1] * grid[2])
        cluster_size = pipeline.sharers * parts
        # Large clusters leave some SMs of each GPC idle.
        usable_sms = maximum(gemm.sm_count * select(cluster_size > 2, 90, 100) // 100, 1)
        waves = define("waves", ceil_div(blocks, usable_sms))
        steps = define("steps", ceil_div(pipeline.steps, parts))

        warps = self.rows // 16
        inbox_bytes = define("inbox_bytes", ceil_div(warps, parts) * (parts - 1) * 64 * self.width)
        stages = self._stages(steps, waves, HEADER_BYTES + inbox_bytes)
        ring_bytes = maximum(stages * pipeline.stage_bytes, warps * self.staging_bytes)
        shared_bytes = HEADER_BYTES + ring_bytes + inbox_bytes
        resident = resident_blocks(self.tile, self.blocks_per_sm, shared_bytes)
        schedule = pipeline.grid(
            blocks=blocks, steps=steps, stages=stages, parts=parts, resident=resident
        )
        step = Step(
            kernel=self._kernel(),
            grid=grid,
            block=[32 * (LOADERS + warps)],
            cluster=cluster,
            shared_bytes=shared_bytes,
            dependent=1,
            arguments={
                "pipeline": pipeline.arguments(stages),
                "rows": u32(self.rows),
                "split": {
                    "parts": divisor(parts),
                    "steps": u32(pipeline.steps),
                    "rank_step": u32(pipeline.sharers),
                    "ring_bytes": u32(ring_bytes),
                },
                "output": self._output(),
            },
        )
        has_whole_rows = all_of(*(x % 8 == 0 for x in (gemm.n, gemm.ldd, gemm.stride_d)))
        variant = Variant(
            name=f"gemm_wgmma_lean_{self.type}_{self.rows}x{self.width}x{first.depth}",
            tile=(self.rows, self.width, first.depth),
            supports=[gemm.c_with_equal_rows],
            requires=[
                *pipeline.requires(),
                *type_requirements(ELEMENTS["f8" if self.is_scaled else self.type]),
                (
                    has_whole_rows & (gemm.align_d >= 16) & is_packed(),
                    "rows of D must be aligned packets of 8 elements, and those of C of 4",
                ),
                (maximum(*grid[1:]) <= MOST_GRID, "there are too many tiles or matrices"),
                (cluster_size <= MOST_CLUSTER, f"a cluster has at most {MOST_CLUSTER} blocks"),
                (parts <= pipeline.steps, "each part of k must have a step"),
                ((parts == 1) | (blocks <= 2 * gemm.sm_count), "the GPU is full without a split"),
            ],
            cost=cost_of(schedule, parts, self._may_be_plain),
            steps=[step],
        )
        return self.renamed(variant, variant.steps)

    def _stages(self, steps: Expr, waves: Expr, other_bytes: Expr) -> Expr:
        """Half of an SM's shared memory leaves room for a second block, or for the next kernel."""
        stage_bytes = self.pipeline.stage_bytes
        half, whole = (
            (x - other_bytes) // stage_bytes for x in (HALF_SHARED_BYTES, MAX_SHARED_BYTES)
        )
        is_shallow = (self.pipeline.sharers == 1) & (stage_bytes <= 16 * 1024)
        room = select((half >= LOADERS) & ((waves > 1) | is_shallow), half, whole)
        return define("stages", maximum(minimum(room, steps, MOST_STAGES), LOADERS))

    def _kernel(self) -> Kernel:
        context = {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda,
            "STORED": ELEMENT_TYPES[self.stored].cuda,
            "IS_SCALED": int(self.is_scaled),
            "WIDTH": self.width,
            "BLOCKS": self.blocks_per_sm,
            "HEADER_BYTES": HEADER_BYTES,
            "STAGING_BYTES": self.staging_bytes,
            **epilogue_context(self),
        }
        name = f"gemm_wgmma_lean_{self.type}_{self.width}{self.suffix}"
        return Kernel(name, "gemm/wgmma_lean/gemm.cu", "sm_90a", context)

    @property
    def _may_be_plain(self) -> Expr:
        if self.is_custom:
            return Expr("0")
        return all_of(
            gemm.type_d == self.stored,
            gemm.type_bias == self.stored,
            one_of(gemm.activation, "none", "relu"),
            *(x != "per_row" for x in (gemm.bias_axis, gemm.scale_mode_a, gemm.scale_mode_b)),
        )

    def _output(self) -> Arguments:
        return {
            "layout": output_layout(),
            "is_swapped": u32(self.is_swapped),
            "may_be_plain": u32(self._may_be_plain),
            "epilogue": epilogue_arguments(self),
        }
