"""How long the lean kernel takes, in nanoseconds. The figures were fitted on an H100."""

from generator.expand import Expr, Value, gemm, minimum, select

from ...products.hopper.cost import HAS_GATE, Grid

REFILL_NS = 400


def cost_of(grid: Grid, parts: Expr, is_plain: Expr) -> dict[str, Value]:
    first, second = grid.first, grid.second
    outputs = minimum(first.extent, first.tile_rows) * second.tile_rows
    sm_outputs = grid.waves * outputs
    finishing = select(is_plain & ~gemm.c_after_activation, 0, select(HAS_GATE, 5, 3))
    return {
        **grid.terms(REFILL_NS, (sm_outputs - outputs) // 7),
        "second_round": select(grid.rounds > 1, 1000, 0),
        "exchange": grid.rounds * select(parts > 1, 90 + 90 * parts, 0),
        "partial_sums": select(parts > 1, sm_outputs // 32, 0),
        "epilogue": first.tile_rows * second.tile_rows // 14,
        "general_epilogue": sm_outputs * finishing // 16,
    }
