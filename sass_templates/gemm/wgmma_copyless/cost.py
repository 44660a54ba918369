"""Estimates in nanoseconds, fitted to 475 times of 28 shapes on an H100, to within 8% (rms)."""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Value,
    ceil_div,
    define,
    device,
    gemm,
    maximum,
    minimum,
    one_of,
    select,
    size_of,
)

from ...products.hopper.sources import A, B
from .ragged import ELEMENT_BYTES, FIRST_ROWS
from .sides import FIRST, FIRST_IS_A, SECOND

LAUNCH_NS, WAVE_NS = 1500, 1960
# A step gathers the first operand, which takes longer where its reads share banks.
GATHER_CYCLES, CONFLICT_CYCLES, CYCLES_PER_100_ROWS = 500, 145, 214
# For each row that a step loads from L2. One that is not aligned touches a fifth sector.
K_MAJOR_FIRST_PS, MN_MAJOR_FIRST_PS, RAGGED_SECOND_PS, ALIGNED_SECOND_PS = 28, 20, 16, 4
# For each row of the second operand in a tile.
CLEARING_NS, EXCHANGE_NS, PACKETS_NS, ELEMENTS_NS = 5, 16, 8, 38


@dataclass(frozen=True)
class Work:
    """What the blocks of a launch do."""

    blocks: Expr
    steps: Expr  # Of each block.
    rows: Expr  # Of the second operand, in a tile.
    width: Expr  # Of the loop that covers those.
    pair: Expr
    parts: Expr
    is_custom: bool

    def cost(self) -> dict[str, Value]:
        # Larger clusters leave some SMs idle.
        sm_count = select(self.parts > 2, device.sm_count * 10 // 11, device.sm_count)
        waves = define("waves", ceil_div(self.blocks, maximum(sm_count, 1)))
        busy = define(
            "busy_ns", waves * self.steps * self._step_cycles() * 1000 // device.clock_mhz
        )
        loading = define("loading_ns", self.blocks * self.steps * self._loading_ps() // 1000)
        main_loop = define("main_loop_ns", maximum(busy, loading) + minimum(busy, loading) // 3)
        memory = define("memory_ns", _memory_bytes() // device.bandwidth(97))
        return {
            "launch": LAUNCH_NS + waves * WAVE_NS,
            "main_loop": main_loop,
            "memory": maximum(memory - main_loop, 0),
            "contention": minimum(memory, main_loop) * 2 // 7,
            "ends": select(SECOND.period > 1, waves * self.rows * CLEARING_NS, 0),
            "exchange": select(self.parts > 1, waves * (350 + self.rows * EXCHANGE_NS), 0),
            "epilogue": waves * self.rows * self._storing_ns() // self.parts,
        }

    def _step_cycles(self) -> Expr:
        has_conflicts = ~FIRST.is_k_major & (FIRST.period == 1)
        gathering = GATHER_CYCLES + select(has_conflicts, CONFLICT_CYCLES, 0)
        return gathering + self.width * CYCLES_PER_100_ROWS // 100

    def _loading_ps(self) -> Expr:
        first = select(FIRST.is_k_major, K_MAJOR_FIRST_PS, MN_MAJOR_FIRST_PS)
        second = select(SECOND.period > 1, RAGGED_SECOND_PS, ALIGNED_SECOND_PS)
        return minimum(FIRST.extent, FIRST_ROWS) * first + self.rows * second // self.pair

    def _storing_ns(self) -> Value:
        """See Output::finish(). Where B is the second operand, its period scatters the columns."""
        if self.is_custom:
            return ELEMENTS_NS
        is_scattered = FIRST_IS_A & (SECOND.period > 1)
        is_simple = (gemm.bias_axis != "per_row") & one_of(gemm.activation, "none", "relu")
        return select(is_simple & ~is_scattered, PACKETS_NS, ELEMENTS_NS)


def _memory_bytes() -> Expr:
    a_rows, b_rows = (x.extent * select(x.stride == 0, 1, gemm.batch) for x in (A, B))
    d_bytes = gemm.m * gemm.n * gemm.batch * size_of(gemm.type_d)
    return (a_rows + b_rows) * gemm.k * ELEMENT_BYTES + d_bytes
