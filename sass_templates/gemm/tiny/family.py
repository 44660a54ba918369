"""Tiny 16-bit products on Hopper, in any layout and alignment, in one launch with no workspace."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    CONSTANTS,
    Argument,
    Kernel,
    Step,
    Variant,
    ceil_div,
    define,
    gemm,
    maximum,
    ptr,
    select,
    u32,
    u64,
)

from ...common.custom import Customisable
from ...products.hopper.elements import ELEMENTS, F32, Element
from ...products.hopper.epilogue import epilogue_arguments
from ...products.hopper.launch import type_requirements
from ...products.hopper.sources import A, B, Source

SIDE = 16
MAX_EXTENT = 65535 * SIDE  # Tiles are counted along the grid's shorter sides.


def operand_arguments(source: Source) -> dict[str, Argument]:
    name = source.name
    return {
        name: ptr(source.pointer),
        f"matrix_step_{name}": u64(2 * source.stride),
        f"row_step_{name}": u64(2 * select(source.is_mn_major, 1, source.leading)),
        f"k_step_{name}": u64(2 * select(source.is_mn_major, source.leading, 1)),
    }


@dataclass(frozen=True)
class GemmTiny(Customisable):
    type: Literal["f16", "bf16"]

    warps = 8
    turns_at_once = 2

    @property
    def element(self) -> Element:
        return ELEMENTS[self.type]

    def variant(self) -> Variant:
        depth = SIDE * self.warps
        name = f"gemm_tiny_{self.type}_{SIDE}x{SIDE}x{depth}"
        grid = [gemm.batch, ceil_div(gemm.m, SIDE), ceil_div(gemm.n, SIDE)]
        waves = define("waves", ceil_div(grid[0] * grid[1] * grid[2], gemm.sm_count))
        context = {"g": self, "codes": CONSTANTS, "f32": F32}
        step = Step(
            kernel=Kernel(name, "gemm/tiny/gemm.ptx.j2", "sm_90a", context),
            grid=grid,
            block=[32 * self.warps],
            dependent=1,
            arguments={
                **operand_arguments(A),
                **operand_arguments(B),
                "steps": u32(gemm.k),
                **epilogue_arguments(self.element, is_custom=self.is_custom),
            },
        )
        variant = Variant(
            name=name,
            tile=(SIDE, SIDE, depth),
            supports=[gemm.c_with_equal_rows],
            requires=[
                *type_requirements(self.element),
                (~gemm.sum_batch, "it does not add up a batch"),
                (~gemm.batch_invariant, "batch-invariant products use one order for all sizes"),
                (
                    maximum(gemm.m, gemm.n, gemm.k) <= MAX_EXTENT,
                    f"m, n and k must be at most {MAX_EXTENT}",
                ),
                (gemm.batch < 2**31, "the batch must be below 2^31"),
            ],
            cost={
                "launch": 1300,
                "latency": maximum(ceil_div(gemm.k, depth * self.turns_at_once) - 1, 0) * 600,
                "later_waves": (waves - 1) * 2000,
                "main_loop": waves * (ceil_div(gemm.k, depth) * 300 + 100),
            },
            steps=[step],
        )
        return self.customised(variant)
