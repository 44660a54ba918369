"""How long a grid of one-tile blocks takes, in nanoseconds. The figures were fitted on an H100."""

from dataclasses import dataclass

from generator.expand import Expr, Value, ceil_div, gemm, maximum, minimum, select

from ..hopper.cost import loaded_bytes, memory_ns, repack_ns, step_ns
from ..hopper.launch import Launch

# From a stage's release until it is full again, with DRAM busy.
REFILL_NS = 1300


@dataclass(frozen=True, eq=False)
class Schedule:
    launch: Launch
    grid: Expr
    cluster: Expr
    occupancy: Expr
    steps: Expr
    stages: Expr

    @property
    def waves(self) -> Expr:
        """Large clusters leave some SMs of each GPC idle."""
        percent = select(self.cluster <= 2, 100, select(self.cluster % 3 == 0, 85, 91))
        return ceil_div(self.grid, maximum(gemm.sm_count * percent // 100, 1))

    def main_loop_ns(self) -> Expr:
        # Where two blocks fit on an SM, large clusters double up on some while others are free.
        is_crowded = (self.occupancy == 2) & (self.cluster > 2) & (2 * self.grid > gemm.sm_count)
        busy = self.waves * step_ns(self.launch) * select(is_crowded, 120, 100) // 100
        waiting = ceil_div(self.waves, self.occupancy) * REFILL_NS // self.stages
        return self.steps * maximum(busy, waiting)

    def cost(self, stores_directly: Value) -> dict[str, Value]:
        launch = self.launch
        main_loop, memory = self.main_loop_ns(), memory_ns(launch)
        outputs = launch.a_rows * launch.tiling.tile_n
        return {
            "launch": select(self.occupancy == 2, 920, 1740) + 50 * self.cluster,
            "main_loop": main_loop,
            "memory": maximum(memory - main_loop, 0),
            "contention": minimum(memory, main_loop) // 8,
            "l2_traffic": self.grid * self.steps * loaded_bytes(launch) // 50000,
            "epilogue": self.waves * select(stores_directly, outputs // 13, 500 + outputs // 5),
            "repack": repack_ns(launch),
        }
