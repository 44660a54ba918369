"""Any floating-point product, of any size, by FFMA on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Arguments,
    Expr,
    Value,
    Variant,
    all_of,
    device,
    gemm,
    one_of,
    reject_unless,
)

from ...common import portable
from ...common.custom import Customisable
from ...products.fma.tiling import Tiling
from ..shared.cost import product_cost
from ..shared.launch import Launch, is_chunked


@dataclass(frozen=True)
class GemmPortable(Customisable):
    tile: tuple[int, int, int] = (64, 64, 16)
    # "any" converts A and B from whichever floating-point types the problem has.
    type: Literal["f32", "any"] = "f32"
    # By default the largest, up to 8 by 8, that makes 128 threads.
    thread_tile: tuple[int, int] | None = None
    stages: int = 3
    slices: int = 1  # Groups of warps that each hold the whole tile, and share each step's k.

    def __post_init__(self) -> None:
        threads = self.tiling.threads
        reject_unless(threads <= 8 * min(self.tile[:2]), "a side must have a row for 8 threads")

    @property
    def tiling(self) -> Tiling:
        sums = min(max(self.tile[0] * self.tile[1] * self.slices // 128, 16), 64)
        usual = (4, 4) if sums < 32 else (8, sums // 8)
        return Tiling(self.tile, self.thread_tile or usual, self.stages, self.slices)

    @property
    def input_types(self) -> tuple[str, ...]:
        return ("f32",) if self.type == "f32" else (*portable.WIDE_FLOATS, "e4m3", "e5m2")

    @property
    def name(self) -> str:
        threads = (*self.tiling.thread_tile, self.slices)
        tile, own = ("x".join(map(str, numbers)) for numbers in (self.tile, threads))
        is_usual = (self.thread_tile, self.stages, self.slices) == (None, 3, 1)
        details = "" if is_usual else f"_{own}_s{self.stages}"
        return f"gemm_portable_{self.type}_{tile}{details}"

    def variant(self) -> Variant:
        tiling = self.tiling
        registers = 255 if tiling.sums > 64 else 168 if tiling.sums > 32 else 128
        launch = Launch(
            self, self.tile, tiling.threads, registers, tiling.shared_bytes, self.slices
        )
        macros = {
            "TILING": tiling.cuda,
            "CONVERTS": self.type == "any",
            "BLOCKS": launch.most_blocks,
            "PATCH_HEIGHT": 4 if tiling.sums > 32 and not self.is_custom else 2,
        }
        kernel = launch.kernel(self.name, "gemm/portable/gemm.cu", "sm_80", macros)
        inputs = (one_of(kind, *self.input_types) for kind in (gemm.type_a, gemm.type_b))
        variant = Variant(
            name=self.name,
            tile=self.tile,
            supports=gemm.EXTENSIONS,
            requires=[
                (all_of(*inputs), f"A and B must be {', '.join(self.input_types)}"),
                (gemm.type_compute != "i32", "the arithmetic must be floating-point"),
                (
                    portable.outputs_are(*portable.WIDE_FLOATS),
                    "C, D and the bias must be f32, f16 or bf16",
                ),
                *launch.requires(),
            ],
            cost=self._cost(launch),
            steps=launch.steps(
                kernel,
                _arguments(launch, portable.A, gemm.m),
                _arguments(launch, portable.B, gemm.n),
            ),
        )
        return self.renamed(variant, variant.steps)

    def _cost(self, launch: Launch) -> dict[str, Value]:
        tile_m, tile_n, tile_k = self.tile
        rows, columns = self.tiling.thread_tile
        volume = tile_m * tile_n * tile_k
        reads = volume // rows + volume // columns
        copies = (tile_m + tile_n) * tile_k * (4 if self.type == "any" else 1)
        cycles = volume * 11 // (10 * device.ffma_per_cycle) + reads // 140 + copies // 16
        return product_cost(launch, 4, cycles, self.stages)


def _arguments(launch: Launch, operand: portable.Operand, rows: Expr) -> Arguments:
    """A stage lies along its rows, so only such an operand can be copied in chunks."""
    is_alike = (operand.type == "f32") & ~operand.is_k_major
    return launch.operand_arguments(operand, is_alike & is_chunked(operand, rows, 4))
