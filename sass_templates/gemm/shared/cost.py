"""How long a portable product takes, in nanoseconds.

The rates are the device's own. The latencies, and the shares of those rates that the kernels reach,
were fitted to random shapes on an H100 held to the limits of sm_86.
"""

from generator.expand import Expr, Value, ceil_div, define, device, gemm, maximum, minimum, select

from ...common import portable
from ...common.tile_order import STREAM_K
from .launch import Launch

LATER_LAUNCH_NS = 1900
_FIRST_LAUNCH_NS, _PIECE_START_NS, _MEMORY_LATENCY_NS = 2700, 450, 730
_STEP_CYCLES = 16  # The barrier, and the loop itself.
_L2_PERCENT, _READING_PERCENT = 420, 115  # Of the rate of a copy in global memory.


def product_cost(launch: Launch, size: int, step_cycles: Expr, stages: int) -> dict[str, Value]:
    """`step_cycles` is one step of one tile on a busy SM, and `size` an element's bytes."""
    tile_m, tile_n, tile_k = launch.tile
    part = launch.partition
    rows, columns = minimum(gemm.m, tile_m), minimum(gemm.n, tile_n)
    step_bytes = (rows + columns) * (tile_k * size)
    is_streamed = part.split == STREAM_K

    # What the busiest SM gets.
    whole, takers = (ceil_div(x, device.sm_count) for x in (part.whole, part.takers))
    steps = define("busiest_steps", whole * part.steps + takers * part.share)
    pieces = define("busiest_pieces", whole + takers * select(is_streamed, 2, 1))
    together = define("together", minimum(whole + takers, launch.resident_blocks))

    waiting = steps * _MEMORY_LATENCY_NS // (together * (stages - 1))
    busy = _nanoseconds(steps * (step_cycles + _STEP_CYCLES))
    computing = define("computing", maximum(busy, waiting))
    from_l2 = part.tiles * part.steps * step_bytes // device.bandwidth(_L2_PERCENT)
    operands = (gemm.m + gemm.n) * gemm.k * size * gemm.batch
    moving = define("moving", maximum(from_l2, operands // device.bandwidth(_READING_PERCENT)))
    results = gemm.m * gemm.n * portable.outputs() * size
    partials = part.pieces * rows * tile_n * 4
    # Blocks that are at different places along k share less in L2.
    unshared = select(is_streamed, part.takers * part.share * step_bytes // 16, 0)
    adding = LATER_LAUNCH_NS + 50 * part.pieces // part.shared_tiles
    return {
        "launch": _FIRST_LAUNCH_NS + pieces * _PIECE_START_NS // together,
        "main_loop": maximum(computing, moving),
        "contention": minimum(computing, moving) * 45 // 100,
        "epilogue": _nanoseconds(pieces * rows * (launch.layers * tile_n // 8))
        + results // device.bytes_per_ns,
        "split": select(part.shared_tiles > 0, adding, 0)
        + (partials + unshared) // device.bytes_per_ns,
    }


def _nanoseconds(cycles: Expr) -> Expr:
    return cycles * 1000 // device.clock_mhz
