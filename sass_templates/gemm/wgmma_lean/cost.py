"""How long the lean kernel takes, in nanoseconds. The figures were fitted on an H100."""

from generator.expand import Expr, Value, ceil_div, gemm, minimum, select

from ...products.hopper.cost import (
    HAS_GATE,
    Grid,
    Stream,
    crowding_of,
    multiplying_ns,
    promotion_ns,
)
from ...products.hopper.tiling import STAGE_DEPTH_BYTES
from ..pipelined.pipeline import Factor, Pipeline

REFILL_NS = 100
# From the end of one block's stores to the start of its successor's main loop.
TURNOVER_NS = 100


def _stream(factor: Factor, other: Factor) -> Stream:
    source = factor.source
    has_narrow_boxes = factor.rows % 64 != 0
    return Stream(
        bytes=source.extent * select(source.stride == 0, 1, gemm.batch) * gemm.k * factor.size,
        rows=factor.loaded_bytes // STAGE_DEPTH_BYTES,
        sharers=factor.sharers,
        readers=ceil_div(other.tiles, factor.sharers),
        straddles=source.leading * factor.size % 128 != 0,
        cuts_lines=source.is_mn_major & (factor.tiles > 1) if has_narrow_boxes else 0,
        crowding=crowding_of(source.is_mn_major, source.extent),
    )


def cost_of(
    pipeline: Pipeline,
    *,
    blocks: Expr,
    parts: Expr,
    resident: Expr,
    steps: Expr,
    stages: Expr,
    is_plain: Expr,
) -> dict[str, Value]:
    first, second = pipeline.first, pipeline.second
    step_ns = multiplying_ns(first.rows, second.rows, pipeline.stage_bytes)
    if first.size == 1:
        step_ns += promotion_ns(first.rows, step_ns)
    grid = Grid(
        first=_stream(first, second),
        second=_stream(second, first),
        blocks=blocks,
        cluster=pipeline.sharers * parts,
        resident=resident,
        steps=steps,
        stages=stages,
        stage_bytes=pipeline.stage_bytes,
        multiplying_ns=step_ns,
    )
    outputs = minimum(first.source.extent, first.rows) * second.rows
    sm_outputs = grid.waves * outputs
    between_tiles = (grid.rounds - 1) * TURNOVER_NS + (sm_outputs - outputs) // 7
    finishing = select(is_plain & ~gemm.c_after_activation, 0, select(HAS_GATE, 5, 3))
    return {
        **grid.terms(REFILL_NS, between_tiles),
        "second_round": select(grid.rounds > 1, 2000, 0),
        "exchange": grid.rounds * select(parts > 1, 70 + 70 * parts, 0),
        "partial_sums": select(parts > 1, sm_outputs // 32, 0),
        "epilogue": first.rows * second.rows // 14,
        "general_epilogue": sm_outputs * finishing // 16,
    }
