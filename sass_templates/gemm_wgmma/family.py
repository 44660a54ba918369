"""Large products on Hopper's tensor cores: a persistent kernel that stores as it multiplies."""

from dataclasses import dataclass

from generator.expand import (
    Argument,
    Knob,
    Step,
    Variant,
    ceil_div,
    define,
    gemm,
    maximum,
    minimum,
    reject_unless,
    select,
    size_of,
    tensor_map,
    u32,
)

from ..hopper.cost import loaded_bytes, memory_ns, repack_ns, step_ns
from ..hopper.epilogue import epilogue_arguments
from ..hopper.launch import Launch
from ..hopper.operands import is_addressable, repack_step
from ..hopper.tiling import MAX_SHARED_BYTES, STAGE_DEPTH_BYTES, Tiling


@dataclass(frozen=True)
class GemmWgmma(Tiling):
    is_persistent = True
    threads = 384
    loaders = 1
    staging_bytes = 4096  # For each consumer warp.

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.tile_m == 128, "two warpgroups multiply 64 rows each")
        reject_unless(self.tile_n % 64 == 0, "output leaves in chunks of 64 columns")

    @property
    def defers_stores(self) -> bool:
        """Whether a packed tile fits in registers beside the next one's sums."""
        return self.packs_output and self.sum_registers + self.sums // 2 <= 192

    @property
    def fixed_bytes(self) -> int:
        return self.barrier_bytes + self.consumer_warps * self.staging_bytes

    @property
    def stages(self) -> int:
        stage_bytes = self.tile_m * STAGE_DEPTH_BYTES + self.b_bytes
        return (MAX_SHARED_BYTES - self.fixed_bytes) // stage_bytes

    def variant(self) -> Variant:
        # 1: two tiles one above the other share B. 2: two side by side share A. 0: neither.
        pairing = Knob("pairing", [1, 2, 0])
        band_rows = Knob("band_rows", [2048, 1024, 4096])
        cluster_m = define("cluster_m", select(pairing == 1, 2, 1))
        cluster_n = define("cluster_n", select(pairing == 2, 2, 1))
        cluster = cluster_m * cluster_n
        launch = Launch(self, cluster_m, cluster_n, a_rows=self.tile_m)
        steps = launch.blocks * len(self.element.products)
        band = minimum(band_rows // (self.tile_m * cluster_m), launch.patches_m)

        waves = define("waves", ceil_div(launch.patches, maximum(gemm.sm_count // cluster, 1)))
        main_loop = waves * steps * step_ns(launch)
        memory = memory_ns(launch)
        store_ns = select(size_of(gemm.type_d) == 2, 1, 10) * self.tile_n
        kernel = self.kernel("gemm_wgmma")
        main = Step(
            kernel=kernel,
            grid=[minimum(launch.patches, gemm.resident_clusters) * cluster],
            block=[self.threads],
            cluster=[cluster],
            shared_bytes=self.fixed_bytes + self.stages * launch.stage_bytes,
            dependent=1,
            arguments={
                **self._output_map(),
                **launch.load_arguments(self.stages, warm_steps=self.stages),
                **epilogue_arguments(self.element),
                "steps": u32(steps),
                "patches": u32(launch.patches),
                "band": u32(band),
            },
        )
        return Variant(
            name=kernel.name,
            tile=(self.tile_m, self.tile_n, self.tile_k),
            summation=self.summation,
            requires=[
                *launch.requires(),
                ((band_rows <= 2048) | (gemm.m > 2048), "a band must not be taller than D"),
                ((band_rows == 2048) | (waves > 1), "the order of a single wave is immaterial"),
            ],
            cost={
                "launch": 700 + 2 * self.tile_n,
                "main_loop": main_loop,
                "memory": maximum(memory - main_loop, 0),
                "contention": minimum(memory, main_loop) // 4,
                "l2_traffic": launch.patches * cluster * steps * loaded_bytes(launch) // 80000,
                "epilogue": waves * store_ns,
                "repack": repack_ns(launch),
            },
            steps=[repack_step(launch.a, launch.b), main],
        )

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
