"""How long a grid of one-tile blocks takes, in nanoseconds. The figures were fitted on an H100."""

from generator.expand import Expr, Value, gemm, minimum, select

from ..hopper.cost import HAS_GATE, Grid, repack_ns
from ..hopper.launch import Launch

REFILL_NS = 610
# From the end of one block's main loop to the start of its successor's.
TURNOVER_NS = 2000


def cost_of(launch: Launch, grid: Grid, split: Expr, stores_directly: Value) -> dict[str, Value]:
    tiling, waves, rounds = launch.tiling, grid.waves, grid.rounds
    outputs = minimum(gemm.m, tiling.tile_m) * tiling.tile_n
    sm_outputs = waves * outputs
    between_tiles = (rounds - 1) * TURNOVER_NS + (sm_outputs - outputs) // 16
    finishing = select(gemm.c_after_activation, 3, 0) + select(HAS_GATE, 2, 0)
    return {
        **grid.terms(REFILL_NS, between_tiles),
        "repack": repack_ns(launch),
        "first_stages": 64 * minimum(grid.stages, grid.steps),
        "second_round": select(rounds > 1, 1000, 0),
        "exchange": rounds * select(split > 1, 100 + 100 * split, 0),
        "general_epilogue": select(stores_directly, 0, sm_outputs // 8),
        "activation": sm_outputs * finishing // (16 * split),
        "epilogue": tiling.tile_m * tiling.tile_n // 13 + sm_outputs // 128,
    }
