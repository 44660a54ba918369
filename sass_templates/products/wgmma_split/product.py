"""Skinny, small and mid-size products on Hopper's tensor cores, with k split inside a cluster."""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    define,
    gemm,
    maximum,
    minimum,
    round_up,
    select,
    size_of,
    u32,
)

from ...common.divisor import divisor
from ..hopper.cost import grid_of, resident_blocks
from ..hopper.epilogue import epilogue_arguments
from ..hopper.launch import Launch
from ..hopper.operands import is_addressable, repack_step
from ..hopper.sources import A
from ..hopper.tiling import MAX_SHARED_BYTES, Tiling
from .reduction import Reduction
from .schedule import cost_of

MAX_STAGES = 32
MAX_CLUSTER = 8
# An SM has 228 KiB, and the driver keeps 1 KiB for each block.
HALF_SHARED_BYTES = 113 * 1024


@dataclass(frozen=True)
class SplitProduct(Tiling):
    is_persistent = False
    stores_ragged_rows = True  # Whether they too can pass by the general epilogue.

    @property
    def loaders(self) -> int:
        return 4 if self.tile_m == 64 else 2

    @property
    def threads(self) -> int:
        return 32 * (self.consumer_warps + self.loaders)

    @property
    def blocks_per_sm(self) -> int:
        """Two, where registers allow, so that the next kernel starts up beside this one."""
        return 2 if self.sum_registers <= (96 if self.tile_m == 64 else 64) else 1

    @property
    def partial_pitch(self) -> int:
        """Bytes between rows of partial sums. The padding avoids bank conflicts."""
        return 4 * (self.tile_n + 8)

    @property
    def quads(self) -> int:
        """How many groups of four columns a thread finishes at once."""
        return 2 if self.tile_m == 64 or self.tile_n == 32 else 4

    @property
    def parts_at_once(self) -> int:
        return 8 // self.quads

    def cluster_shape(self) -> tuple[Expr, Expr]:
        """How many tiles along m and along n share their loads."""
        # Two or four of them: 1 and 3 along m, 2 and 4 along n.
        pairing = Knob("pairing", [0, 1, 2, 3, 4])
        return (
            define("cluster_m", select(pairing == 1, 2, select(pairing == 3, 4, 1))),
            define("cluster_n", select(pairing == 2, 2, select(pairing == 4, 4, 1))),
        )

    def variant(self) -> Variant:
        # 0 is as many as fill the GPU, each a lone block that leaves its sums in the workspace.
        asked = Knob("parts", [1, 2, 3, 4, 6, 8, 16, 32, 128, 0])
        split = define("split", select(asked == 0, 1, select(asked > MAX_CLUSTER, 4, asked)))
        cluster_m, cluster_n = self.cluster_shape()
        # Half of the shared memory leaves room for the next kernel; all of it hides more latency.
        occupancy = Knob("occupancy", [2, 1][2 - self.blocks_per_sm :])
        cluster = define("cluster", cluster_m * cluster_n * split)
        rows_that_exist = minimum(round_up(gemm.m, 8 * cluster_n), self.tile_m)
        is_m_major = A.is_mn_major if self.element.transposes else 0
        a_rows = define("a_rows", select(is_m_major, self.tile_m, rows_that_exist))
        launch = Launch(self, cluster_m, cluster_n, a_rows)
        tiles = maximum(launch.patches * cluster, 1)
        slices = define(
            "slices", select(asked == 0, maximum(gemm.sm_count // tiles, 1), asked // split)
        )
        parts = define("part_count", split * slices)

        steps = define("steps", ceil_div(launch.blocks, parts) * self.element.planes)
        budget = select(occupancy == 2, HALF_SHARED_BYTES, MAX_SHARED_BYTES)
        room = (budget - self.barrier_bytes) // launch.stage_bytes
        least_stages = max(self.loaders, self.element.planes)
        stages = define("stages", minimum(room, maximum(steps, least_stages), MAX_STAGES))
        ring_bytes = maximum(stages * launch.stage_bytes, round_up(a_rows, 16) * self.partial_pitch)

        is_whole = (parts == 1) & (size_of(gemm.type_d) == 2)
        is_addressed = is_addressable(gemm.align_d, gemm.ldd, gemm.stride_d, 2)
        has_whole_vectors = gemm.n % 8 == 0
        stores_directly = define(
            "stores_directly",
            is_whole if self.stores_ragged_rows else is_whole & has_whole_vectors & is_addressed,
        )
        alignment = {"has_aligned_rows": u32(has_whole_vectors & is_addressed)}
        is_direct = 0 if self.is_custom else stores_directly
        grid = define("grid", launch.patches * slices * cluster)
        reduction = Reduction(launch, slices)
        shared_bytes = self.barrier_bytes + ring_bytes
        resident = resident_blocks(self.tile, self.blocks_per_sm, shared_bytes)
        schedule = grid_of(
            launch, blocks=grid, cluster=cluster, resident=resident, steps=steps, stages=stages
        )
        kernel = self.kernel("gemm_wgmma_split")
        main = Step(
            kernel=kernel,
            grid=[grid],
            block=[self.threads],
            cluster=[cluster],
            shared_bytes=shared_bytes,
            dependent=1,
            arguments={
                **launch.load_arguments(stages),
                **epilogue_arguments(
                    self.element,
                    reduction.is_needed,
                    reduction.partials,
                    4 * reduction.row_quads,
                    is_custom=self.is_custom,
                ),
                "lead_steps": u32(stages + 1),
                "stores_directly": u32(stores_directly),
                **(alignment if self.stores_ragged_rows else {}),
                "patches_m": divisor(launch.patches_m),
                "patches_n": divisor(launch.patches_n),
                "slices": divisor(slices),
                "split": u32(split),
                "part_blocks": u32(launch.blocks // parts),
                "longer_parts": u32(launch.blocks % parts),
            },
        )
        variant = Variant(
            name=kernel.name,
            tile=(self.tile_m, self.tile_n, self.tile_k),
            summation=self.summation,
            supports=[gemm.c_with_equal_rows],
            requires=[
                *launch.requires(),
                (cluster <= MAX_CLUSTER, f"a cluster has at most {MAX_CLUSTER} blocks"),
                (stages >= least_stages, "each loading warp, and each plane, needs a stage"),
                *self._plane_requirements(stages, steps),
                ((parts == 1) | ~gemm.batch_invariant, "splitting k changes the order of the sum"),
                ((parts == 1) | (parts <= launch.blocks), "each part of k must have a block"),
                ((asked > 0) | ((parts > 1) & (cluster <= 2)), "filling the GPU takes a split"),
                ((parts == 1) | (grid <= 2 * gemm.sm_count), "the GPU is full without a split"),
            ],
            cost={
                **cost_of(launch, schedule, split, is_direct),
                "reduce": reduction.cost_ns(),
            },
            steps=[repack_step(launch.a, launch.b), main, reduction.step()],
        )
        return self.customised(variant)

    def _plane_requirements(self, stages: Expr, steps: Expr) -> list[tuple[Value, str]]:
        """A plane may be released before the one loaded ahead of it. With just one stage more than
        loaders, a loader could then be two phases ahead of a barrier, which parity cannot tell."""
        if self.element.planes == 1:
            return []
        is_safe = (stages != self.loaders + 1) | (steps <= stages)
        return [(is_safe, "planes cannot share a ring of one stage more than there are loaders")]
