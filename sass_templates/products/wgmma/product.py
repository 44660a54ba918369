"""Large products on Hopper's tensor cores: a persistent kernel that stores as it multiplies."""

from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    Knob,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    define,
    gemm,
    i64,
    maximum,
    minimum,
    reject_unless,
    select,
    size_of,
    tensor_map,
    u32,
)

from ...common.divisor import divisor
from ..hopper.cost import DRAM_BYTES_PER_NS, HAS_GATE, grid_of, repack_ns
from ..hopper.epilogue import epilogue_arguments
from ..hopper.launch import Launch
from ..hopper.operands import is_addressable, repack_step
from ..hopper.sources import A, B, Source
from ..hopper.tiling import MAX_SHARED_BYTES, STAGE_DEPTH_BYTES, Tiling

GATHERED = {"a": "A must be transposed", "b": "B must not be transposed"}
# Fitted on an H100. The last is what a tile costs besides its steps and its stores.
FUSED_PIECE_NS, REFILL_NS, TURNOVER_NS = 500, 300, 450
DRAWING_NS = 450  # A piece's random numbers, none of which an H100 hides.


@dataclass(frozen=True)
class PersistentProduct(Tiling):
    # Run the whole epilogue during the next tile's main loop, for aligned 16-bit operands.
    fused: bool = False
    # For tf32: the m- or n-major operand that reaches wgmma through registers, without a copy.
    gathered: Literal["a", "b"] | None = None

    is_persistent = True
    threads = 384
    loaders = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.tile_m == 128, "two warpgroups multiply 64 rows each")
        reject_unless(self.tile_n % 64 == 0, "output leaves in chunks of 64 columns")
        if self.fused:
            reject_unless(self.type in ("f16", "bf16"), "a fused epilogue is for f16 and bf16")
            reject_unless(self.tile_n > 64, "a fused epilogue needs 128 columns or more")
        reject_unless(not self.gathered or self.type == "tf32", "only tf32 operands are gathered")

    @property
    def mn_major_operands(self) -> tuple[str, ...]:
        return ("a",) if self.gathered else super().mn_major_operands

    @property
    def sources(self) -> tuple[Source, Source]:
        """wgmma takes only its first operand from registers, so B may have to be that."""
        return (replace(B, name="a"), replace(A, name="b")) if self.gathered == "b" else (A, B)

    @property
    def store_template(self) -> str:
        kind = "_fused" if self.fused else "_transposed" if self.gathered == "b" else ""
        return f"products/wgmma/store{kind}.ptx.j2"

    @property
    def pieces(self) -> int:
        """How many pieces, each 4 rows by 64 columns, one warp stores for a tile."""
        return self.tile_n // 16

    @property
    def defers_stores(self) -> bool:
        """Whether a packed tile fits in registers beside the next one's sums."""
        return self.packs_output and self.sum_registers + self.sums // 2 <= 192

    @property
    def staging_bytes(self) -> int:
        """For each consumer warp. The general epilogue needs only 16 padded rows of 32 columns."""
        return 4096 if self.fused or self.packs_output else 16 * 160

    @property
    def fixed_bytes(self) -> int:
        return self.barrier_bytes + self.consumer_warps * self.staging_bytes

    @property
    def stages(self) -> int:
        stage_bytes = self.tile_m * STAGE_DEPTH_BYTES + self.b_bytes
        return (MAX_SHARED_BYTES - self.fixed_bytes) // stage_bytes

    def cluster_shape(self) -> tuple[Expr, Expr]:
        """How many tiles along m and along n share their loads."""
        # 1: two tiles one above the other share B. 2: two side by side share A. 0: neither.
        pairing = Knob("pairing", [1, 2, 0])
        return (
            define("cluster_m", select(pairing == 1, 2, 1)),
            define("cluster_n", select(pairing == 2, 2, 1)),
        )

    def variant(self) -> Variant:
        band_rows = Knob("band_rows", [2048, 1024, 4096])
        cluster_m, cluster_n = self.cluster_shape()
        cluster = cluster_m * cluster_n
        launch = Launch(self, cluster_m, cluster_n, a_rows=self.tile_m)
        steps = launch.blocks * self.element.planes
        band = minimum(band_rows // (self.tile_m * cluster_m), launch.patches_m)

        waves = define("waves", ceil_div(launch.patches, maximum(gemm.sm_count // cluster, 1)))
        kernel = self.kernel("gemm_wgmma")
        output = self._output_map()
        if self.gathered:
            kernel = replace(kernel, name=f"{kernel.name}_gathered_{self.gathered}")
        if self.fused:
            kernel = replace(kernel, name=f"{kernel.name}_fused")
            output = {
                "pace": u32(maximum(steps // (self.pieces + 2), 1)),
                "exposed_pieces": u32(self.pieces - self._hidden_pieces(steps)),
                "next_piece_step": i64(4 * gemm.ldd),
                "next_chunk_step": i64(64 - 12 * gemm.ldd),
            }
        main = Step(
            kernel=kernel,
            grid=[minimum(launch.patches, gemm.resident_clusters) * cluster],
            block=[self.threads],
            cluster=[cluster],
            shared_bytes=self.fixed_bytes + self.stages * launch.stage_bytes,
            dependent=1,
            arguments={
                **output,
                **launch.load_arguments(self.stages),
                **epilogue_arguments(self.element, is_custom=self.is_custom),
                "steps": u32(steps),
                "patches": u32(launch.patches),
                "matrix_patches": divisor(launch.patches_m * launch.patches_n),
                "band_patches": divisor(band * launch.patches_n),
                "band_height": divisor(band),
                "whole_bands": u32(launch.patches_m // band),
                "last_height": divisor(maximum(launch.patches_m % band, 1)),
            },
        )
        rows, columns = reversed(self.tile) if self.gathered == "b" else self.tile
        variant = Variant(
            name=kernel.name,
            tile=(rows, columns, self.tile_k),
            summation=self.summation,
            supports=[gemm.c_with_equal_rows],
            requires=[
                *launch.requires(),
                *(self._fused_requirements() if self.fused else []),
                *([(launch.a.is_mn_major, GATHERED[self.gathered])] if self.gathered else []),
                ((band_rows <= 2048) | (launch.m > 2048), "a band must not be taller than D"),
                ((band_rows == 2048) | (waves > 1), "the order of a single wave is immaterial"),
            ],
            cost=self._cost(launch, steps, band_rows, band),
            steps=[repack_step(launch.a, launch.b), main],
        )
        return self.customised(variant)

    def _cost(self, launch: Launch, steps: Expr, band_rows: Expr, band: Expr) -> dict[str, Value]:
        cluster = launch.cluster_m * launch.cluster_n
        grid = grid_of(
            launch,
            blocks=launch.patches * cluster,
            cluster=cluster,
            resident=1,
            steps=steps,
            stages=self.stages,
            band=band,
        )
        waves = grid.waves
        # A tall band scatters a wave's stores over more of DRAM's pages.
        storing_ns = 2 * gemm.m * gemm.n * launch.outputs // DRAM_BYTES_PER_NS
        return {
            **grid.terms(REFILL_NS, (waves - 1) * (TURNOVER_NS + self.tile_n)),
            "repack": repack_ns(launch),
            "last_tile": 4 * self.tile_n,
            "epilogue": self._epilogue_ns(waves, steps),
            "narrow_output": select(gemm.n % 8 == 0, 0, waves * 3 * self.tile_n),
            "tall_band": storing_ns * minimum(band_rows, launch.m) // 40960,
        }

    def _hidden_pieces(self, steps: Expr) -> Expr:
        """Whole chunks, with at most one piece between two steps."""
        return minimum(maximum(steps - 1, 0) // 4 * 4, self.pieces)

    def _epilogue_ns(self, waves: Expr, steps: Expr) -> Expr:
        """What it takes beyond plain 16-bit stores, and is not hidden behind a main loop."""
        if self.fused:
            hidden = (waves - 1) * self._hidden_pieces(steps)
            drawing = waves * self.pieces * DRAWING_NS if self.rounding == "stochastic" else 0
            return (waves * self.pieces - hidden) * FUSED_PIECE_NS + drawing
        is_general = gemm.c_after_activation | self.is_custom
        column_ns = select(is_general, 30, select(size_of(gemm.type_d) == 2, 0, 15))
        return waves * (column_ns + select(HAS_GATE, 10, 0)) * self.tile_n

    def _fused_requirements(self) -> list[tuple[Value, str]]:
        types = (gemm.type_c, gemm.type_d, gemm.type_bias)
        lengths = (gemm.n, gemm.ldd, gemm.stride_d)
        alignment = minimum(gemm.align_c, gemm.align_d, gemm.align_bias)
        return [
            (
                HAS_GATE | gemm.c_after_activation | self.is_custom,
                "it is for GELU, SiLU and c_after_activation",
            ),
            (all_of(*(x == self.type for x in types)), f"C, D and the bias must be {self.type}"),
            (
                (gemm.ldc == gemm.ldd) & (gemm.stride_c == gemm.stride_d),
                "C must be laid out like D",
            ),
            (gemm.bias_axis != "per_row", "a bias must be per column"),
            (
                all_of(alignment >= 16, *(length % 8 == 0 for length in lengths)),
                "each row of C, D and the bias must start and end on 16 bytes",
            ),
        ]

    def _output_map(self) -> dict[str, Argument]:
        if not self.packs_output:
            return {}
        has_map = define(
            "has_map_d",
            (size_of(gemm.type_d) == 2) & is_addressable(gemm.align_d, gemm.ldd, gemm.stride_d, 2),
        )
        return {
            "map_d": tensor_map(
                gemm.d,
                element="f16",
                extents=[gemm.n, gemm.m, select(gemm.sum_batch, 1, gemm.batch)],
                strides=[gemm.ldd * 2, select(gemm.stride_d == 0, gemm.ldd, gemm.stride_d) * 2],
                box=[64, 16, 1],
                swizzle=128,
                when=has_map,
            ),
            # An H100's TMA stores whole 16-byte units, even across the end of a row. So the chunk
            # that holds a ragged end is stored by elements.
            "map_columns": u32(has_map * select(gemm.n % 8 == 0, gemm.n, gemm.n // 64 * 64)),
        }
