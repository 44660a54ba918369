"""How long a grid of one-tile blocks takes, in nanoseconds. The figures were fitted on an H100."""

from dataclasses import dataclass

from generator.expand import Expr, Value, ceil_div, gemm, maximum, minimum, select

from ..hopper.cost import common_terms, step_ns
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

    @property
    def refill_ns(self) -> Expr:
        """The least time for a step of every wave."""
        return ceil_div(self.waves, self.occupancy) * REFILL_NS // self.stages

    def main_loop_ns(self) -> Expr:
        # Where two blocks fit on an SM, large clusters double up on some while others are free.
        is_crowded = (self.occupancy == 2) & (self.cluster > 2) & (2 * self.grid > gemm.sm_count)
        busy = self.waves * step_ns(self.launch) * select(is_crowded, 120, 100) // 100
        return self.steps * maximum(busy, self.refill_ns)

    def cost(self, split: Expr, stores_directly: Value) -> dict[str, Value]:
        launch, main_loop = self.launch, self.main_loop_ns()
        outputs = launch.a_rows * launch.tiling.tile_n
        return {
            **common_terms(launch, main_loop, self.grid * self.steps),
            "dispatch": 2 * self.grid,
            "first_stages": minimum(self.stages, self.steps) * launch.stage_bytes // 400,
            "refilling": self.steps * self.refill_ns // 4,
            "odd_cluster": select(self.cluster % 3 == 0, main_loop // 16, 0),
            "exchange": 50 * split,
            "epilogue": self.waves * select(stores_directly, outputs // 13, 500 + outputs // 5),
            "narrow_output": select(gemm.n % 8 == 0, 0, self.waves * outputs // (10 * split)),
        }
