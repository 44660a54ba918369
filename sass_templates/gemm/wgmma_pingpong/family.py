"""Large 16-bit products on Hopper, where a tile's epilogue runs under the next main loop."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Argument,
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
    tensor_map,
    u32,
)

from ...common.custom import Customisable
from ...common.epilogue import epilogue_arguments, epilogue_context, output_layout
from ...common.tile_order import tile_order
from ...products.hopper.elements import ELEMENTS
from ...products.hopper.launch import type_requirements
from ...products.hopper.operands import is_addressable
from ...products.hopper.sources import A, B
from ...products.hopper.tiling import MAX_SHARED_BYTES
from ..pipelined.pipeline import Factor, Pipeline
from .stream_k import StreamK

ROWS, THREADS, BARRIER_BYTES = 128, 384, 1024
PIECE = (16, 64)  # The rows and columns of C or D that a warp moves at once.
REFILL_NS = 300


@dataclass(frozen=True)
class GemmWgmmaPingpong(Customisable):
    type: Literal["f16", "bf16"]
    tile: tuple[int, int]
    stream_k: bool = False

    def __post_init__(self) -> None:
        reject_unless(
            self.tile in [(ROWS, 128), (ROWS, 192), (ROWS, 256)], "a tile is 128 by 128, 192 or 256"
        )
        reject_unless(not self.stream_k or self.tile[1] != 192, "stream-K takes 128 or 256 columns")
        reject_unless(
            not self.stream_k or self.rounding == "nearest",
            "stream-K leaves too few registers for stochastic rounding",
        )

    @property
    def takes_turns(self) -> bool:
        """Otherwise the two warpgroups share each tile."""
        return self.tile[1] < 256

    @property
    def pieces(self) -> int:
        """Of one warp, in a tile."""
        return self.tile[1] // PIECE[1] * (2 if self.takes_turns else 1)

    def variant(self) -> Variant:
        width = self.tile[1]
        # The values are gemm_wgmma's. The first of each won most often on an H100.
        pairing = Knob("pairing", [0, 2, 1] if width == 128 else [1, 2, 0])
        band_rows = Knob(
            "band_rows", [1024, 2048, 4096] if self.takes_turns else [2048, 1024, 4096]
        )
        cluster_m, cluster_n = (select(pairing == value, 2, 1) for value in (1, 2))
        pipeline = Pipeline(
            Factor(A, self.type, ROWS, cluster_n), Factor(B, self.type, width, cluster_m)
        )
        patches_m = define("patches_m", ceil_div(pipeline.first.tiles, cluster_m))
        patches_n = define("patches_n", ceil_div(pipeline.second.tiles, cluster_n))
        patches = define("patches", patches_m * patches_n * gemm.batch)
        waves = define("waves", ceil_div(patches, maximum(gemm.sm_count // pipeline.sharers, 1)))

        stream_k = (
            StreamK(patches, pipeline.steps, pipeline.sharers, self.tile) if self.stream_k else None
        )
        clusters = stream_k.clusters if stream_k else minimum(patches, gemm.resident_clusters)
        band = band_rows // (ROWS * cluster_m)
        whole_patches = {"patches": u32(patches), "steps": i32(pipeline.steps)}

        slots = 4 if self.takes_turns else 2  # More would leave under four stages.
        other_bytes = 8 * slots * 2 * PIECE[0] * PIECE[1] + BARRIER_BYTES
        stages = (MAX_SHARED_BYTES - other_bytes) // pipeline.stage_bytes
        shared_bytes = other_bytes + stages * pipeline.stage_bytes
        name = f"gemm_wgmma_pingpong_{self.type}_{ROWS}x{width}x{pipeline.first.depth}"
        name += "_stream_k" if stream_k else ""
        context = {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda,
            "WIDTH": width,
            "STAGES": stages,
            "SLOTS": slots,
            "SHARED_BYTES": shared_bytes,
            **epilogue_context(self),
        }
        template = "gemm/wgmma_pingpong/" + ("stream_k.cu" if stream_k else "gemm.cu")
        step = Step(
            kernel=Kernel(name + self.suffix, template, "sm_90a", context),
            grid=[clusters * pipeline.sharers],
            block=[THREADS],
            cluster=[pipeline.sharers],
            shared_bytes=shared_bytes,
            dependent=1,
            arguments={
                "pipeline": pipeline.arguments(stages),
                "order": tile_order(patches_m, patches_n, band),
                **(stream_k.arguments() if stream_k else whole_patches),
                "output": {
                    "c_map": self._map(gemm.c, gemm.ldc, gemm.stride_c),
                    "d_map": self._map(gemm.d, gemm.ldd, gemm.stride_d),
                    "c_is_batched": u32(gemm.stride_c != 0),
                    "layout": output_layout(),
                    "epilogue": epilogue_arguments(self),
                },
            },
        )
        grid = pipeline.grid(
            blocks=(clusters if stream_k else patches) * pipeline.sharers,
            steps=stream_k.longest if stream_k else pipeline.steps,
            stages=stages,
            band=minimum(band, patches_m),
        )
        main_loop = grid.waves * grid.steps * pipeline.step_ns
        variant = Variant(
            name=name,
            tile=(*self.tile, pipeline.first.depth),
            requires=[
                *pipeline.requires(),
                *type_requirements(ELEMENTS[self.type]),
                *self._output_requirements(),
                *(stream_k.requires() if stream_k else []),
                (patches < 2**30, "there must be under 2^30 tiles"),
                ((band_rows <= 2048) | (gemm.m > 2048), "a band must not be taller than D"),
                ((band_rows == 2048) | (waves > 1), "the order of a single wave is immaterial"),
            ],
            cost={
                **grid.terms(REFILL_NS, 0),
                "epilogue": self._epilogue_ns(waves, main_loop),
                **({"stream_k": stream_k.cost(pipeline.step_ns)} if stream_k else {}),
            },
            steps=[stream_k.clearing_step(), step] if stream_k else [step],
            only_if_tuned=self.stream_k,
        )
        return self.renamed(variant, variant.steps)

    def _map(self, pointer: Expr, leading: Expr, stride: Expr) -> Argument:
        return tensor_map(
            pointer,
            element=self.type,
            extents=[gemm.n, gemm.m, select(stride != 0, gemm.batch, 1)],
            strides=[2 * leading, 2 * select(stride != 0, stride, leading)],
            box=[PIECE[1], PIECE[0], 1],
            swizzle=128,
        )

    def _output_requirements(self) -> list[tuple[Value, str]]:
        has_type = all_of(*(x == self.type for x in (gemm.type_c, gemm.type_d, gemm.type_bias)))
        is_aligned = all_of(
            is_addressable(gemm.align_c, gemm.ldc, gemm.stride_c, 2),
            is_addressable(gemm.align_d, gemm.ldd, gemm.stride_d, 2),
            gemm.align_bias >= 16,
            gemm.n % 8 == 0,
        )
        requirements: list[tuple[Value, str]] = [
            (has_type, f"C, D and the bias must be {self.type}"),
            (gemm.bias_axis != "per_row", "a bias must be per column"),
            (is_aligned, "each row of C, D and the bias must start and end on 16 bytes"),
        ]
        if self.rounding == "stochastic":
            is_small = gemm.batch * gemm.m * gemm.n <= 2**34
            requirements.append((is_small, "D must have at most 2^34 elements"))
        return requirements

    def _epilogue_ns(self, waves: Expr, main_loop: Expr) -> Expr:
        """What no main loop hides. A piece's times are from its instructions' stall counts."""
        drawing = 400 if self.rounding == "stochastic" else 0
        piece = 350 + select(gemm.activation >= "gelu", 250, 0) + 150 * gemm.c_after_activation
        tile = self.pieces * (piece + drawing + (1200 if self.epilogue else 0))
        if not self.takes_turns:
            return waves * tile * 3 // 2  # Two warps share a scheduler.
        # On an H100, Philox's wide products delay the other warpgroup's wgmma.
        delay = (waves - 1) * self.pieces * drawing
        return tile + delay + maximum((waves - 1) * tile - main_loop - delay, 0) // 2
