"""Large 16-bit products on Hopper, where a tile's epilogue runs under the next main loop."""

from dataclasses import dataclass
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
    define,
    gemm,
    i32,
    maximum,
    minimum,
    reject_unless,
    select,
    u32,
)

from ...common.custom import Customisable
from ...common.epilogue import epilogue_arguments, epilogue_context, output_layout
from ...common.tile_order import tile_order
from ...products.hopper.elements import ELEMENTS
from ...products.hopper.launch import type_requirements
from ...products.hopper.sources import A, B
from ...products.hopper.tiling import MAX_SHARED_BYTES
from ..pipelined.pipeline import Factor, Pipeline

ROWS, THREADS = 128, 384
OTHER_BYTES = 19 * 1024  # The consumers' chunks, and the barriers.


@dataclass(frozen=True)
class GemmWgmmaPingpong(Customisable):
    type: Literal["f16", "bf16"]
    tile: tuple[int, int]

    def __post_init__(self) -> None:
        reject_unless(self.tile in ((ROWS, 128), (ROWS, 192)), "a tile is 128 by 128 or 192")

    def variant(self) -> Variant:
        width = self.tile[1]
        # The values are gemm_wgmma's.
        pairing, band_rows = Knob("pairing", [1, 2, 0]), Knob("band_rows", [2048, 1024, 4096])
        cluster_m, cluster_n = (select(pairing == value, 2, 1) for value in (1, 2))
        pipeline = Pipeline(
            Factor(A, self.type, ROWS, cluster_n), Factor(B, self.type, width, cluster_m)
        )
        patches_m = define("patches_m", ceil_div(pipeline.first.tiles, cluster_m))
        patches_n = define("patches_n", ceil_div(pipeline.second.tiles, cluster_n))
        patches = define("patches", patches_m * patches_n * gemm.batch)
        waves = define("waves", ceil_div(patches, maximum(gemm.sm_count // pipeline.sharers, 1)))

        stages = (MAX_SHARED_BYTES - OTHER_BYTES) // pipeline.stage_bytes
        shared_bytes = OTHER_BYTES + stages * pipeline.stage_bytes
        name = f"gemm_wgmma_pingpong_{self.type}_{ROWS}x{width}x{pipeline.first.depth}"
        context = {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda,
            "WIDTH": width,
            "STAGES": stages,
            "SHARED_BYTES": shared_bytes,
            **epilogue_context(self),
        }
        step = Step(
            kernel=Kernel(name + self.suffix, "gemm/wgmma_pingpong/gemm.cu", "sm_90a", context),
            grid=[minimum(patches, gemm.resident_clusters) * pipeline.sharers],
            block=[THREADS],
            cluster=[pipeline.sharers],
            shared_bytes=shared_bytes,
            dependent=1,
            arguments={
                "pipeline": pipeline.arguments(stages),
                "order": tile_order(patches_m, patches_n, band_rows // (ROWS * cluster_m)),
                "patches": u32(patches),
                "steps": i32(pipeline.steps),
                "finisher": {"layout": output_layout(), "epilogue": epilogue_arguments(self)},
            },
        )
        terms = pipeline.cost(waves * pipeline.steps)
        epilogue = self._epilogue_ns()
        variant = Variant(
            name=name,
            tile=(*self.tile, pipeline.first.depth),
            supports=[gemm.c_with_equal_rows],
            requires=[
                *pipeline.requires(),
                *type_requirements(ELEMENTS[self.type]),
                *self._output_requirements(),
                (patches < 2**30, "there must be under 2^30 tiles"),
                ((band_rows <= 2048) | (gemm.m > 2048), "a band must not be taller than D"),
                ((band_rows == 2048) | (waves > 1), "the order of a single wave is immaterial"),
            ],
            # The last tile's shows, and any other's as far as it outlasts a main loop.
            cost={
                **terms,
                "epilogue": epilogue + maximum((waves - 1) * epilogue - terms["main_loop"], 0) // 2,
            },
            steps=[step],
            only_if_tuned=True,
        )
        return self.renamed(variant, variant.steps)

    def _output_requirements(self) -> list[tuple[Value, str]]:
        lengths = (gemm.n, gemm.ldc, gemm.ldd, gemm.stride_c, gemm.stride_d)
        is_aligned = minimum(gemm.align_c, gemm.align_d, gemm.align_bias) >= 16
        has_type = all_of(*(x == self.type for x in (gemm.type_c, gemm.type_d, gemm.type_bias)))
        return [
            (has_type, f"C, D and the bias must be {self.type}"),
            (gemm.bias_axis != "per_row", "a bias must be per column"),
            (
                all_of(is_aligned, *(length % 8 == 0 for length in lengths)),
                "each row of C, D and the bias must start and end on 16 bytes",
            ),
        ]

    def _epilogue_ns(self) -> Expr:
        """Of one tile, at about a nanosecond for each instruction of a warp."""
        each = 8 + select(gemm.activation >= "gelu", 8, 0) + (20 if self.is_custom else 0)
        return each * self.tile[1]
