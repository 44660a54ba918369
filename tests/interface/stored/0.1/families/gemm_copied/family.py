"""The catch-all: any floating-point GEMM, of any size, by FFMA on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    Variant,
    all_of,
    ceil_div,
    gemm,
    maximum,
    one_of,
    reject_unless,
    u32,
)

from ..common import portable
from ..common.custom import Customisable

THREADS = 256
# One SM of an H100 on 4096-cubed products, by the area of the tile.
_FFMA_PER_NANOSECOND = {64 * 64: 120, 128 * 64: 145, 128 * 128: 160}
_CONVERSION_SLOWDOWN = 1.4
_STEP_LATENCY_NANOSECONDS = 700  # An estimate.


@dataclass(frozen=True)
class GemmCopied(Customisable):
    tile: tuple[int, int, int] = (64, 64, 16)
    # "any" converts A and B from whichever floating-point types the problem has.
    type: Literal["f32", "any"] = "f32"

    def __post_init__(self) -> None:
        tile_m, tile_n, tile_k = self.tile
        reject_unless({tile_m, tile_n} <= {64, 128}, "the tile's m and n must each be 64 or 128")
        reject_unless(tile_k in (8, 16), "the tile's k must be 8 or 16")

    @property
    def input_types(self) -> tuple[str, ...]:
        return ("f32",) if self.type == "f32" else (*portable.WIDE_FLOATS, "e4m3", "e5m2")

    def variant(self) -> Variant:
        name = f"gemm_copied_{self.type}_{'x'.join(map(str, self.tile))}"
        context = {"family": self, "threads": THREADS, "codes": portable.CODES}
        step = Step(
            kernel=Kernel(name, "gemm_copied/gemm.ptx.j2", "sm_80", context),
            grid=portable.grid(*self.tile[:2]),
            block=[THREADS],
            arguments={
                **portable.shape_arguments(),
                **_arguments(portable.A),
                **_arguments(portable.B),
                **portable.epilogue_arguments(),
            },
        )
        inputs = (one_of(kind, *self.input_types) for kind in (gemm.type_a, gemm.type_b))
        variant = Variant(
            name=name,
            tile=self.tile,
            requires=[
                (all_of(*inputs), f"A and B must be {', '.join(self.input_types)}"),
                (gemm.type_compute != "i32", "the arithmetic must be floating-point"),
                (
                    portable.outputs_are(*portable.WIDE_FLOATS),
                    "C, D and the bias must be f32, f16 or bf16",
                ),
            ],
            cost=self._cost(),
            steps=[step],
        )
        return self.customised(variant)

    def _cost(self) -> dict[str, Expr | int]:
        tile_m, tile_n, tile_k = self.tile
        waves = portable.waves(tile_m, tile_n)
        step = tile_m * tile_n * tile_k // _FFMA_PER_NANOSECOND[tile_m * tile_n]
        if self.type == "any":
            step = int(step * _CONVERSION_SLOWDOWN)
        steps = portable.terms() * ceil_div(gemm.k, tile_k)
        return {
            "launch": 4000,
            "main_loop": steps * maximum(waves * step, _STEP_LATENCY_NANOSECONDS),
            "epilogue": waves * (tile_m * tile_n // 2),
        }


def _arguments(operand: portable.Operand) -> dict[str, Argument]:
    return {
        **operand.arguments(),
        f"{operand.name}_type": u32(operand.type),
        f"{operand.name}_is_k_major": u32(operand.is_k_major),
    }
