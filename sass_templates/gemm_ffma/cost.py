"""The time that a product should take on an H100, as terms in nanoseconds."""

from generator.expand import Value, ceil_div, define, gemm, maximum, minimum, select

from .epilogue import WIDE_OUTPUT
from .partition import Partition
from .tile import WORD, Tile

CYCLES_PER_MICROSECOND = 1900
MEMORY_BYTES_PER_NANOSECOND = 2700
CACHE_BYTES_PER_NANOSECOND = 4000
MEMORY_LATENCY = 700


def cost(
    tile: Tile, partition: Partition, instructions: int, operand_elements: Value
) -> dict[str, Value]:
    """`instructions` are those of the main loop, and the elements those of one A and one B."""
    warps_per_scheduler = tile.threads / 128
    iteration_cycles = round(instructions * max(1.0, warps_per_scheduler))
    tile_bytes = tile.m * tile.n * WORD

    # The busiest SM decides.
    whole_blocks = ceil_div(partition.whole, gemm.sm_count)
    tail_blocks = ceil_div(partition.tail_blocks, gemm.sm_count)
    iterations = whole_blocks * partition.iterations + tail_blocks * partition.share
    issue = define("issue", iterations * iteration_cycles * 1000 // CYCLES_PER_MICROSECOND)
    blocks = whole_blocks + tail_blocks
    starts = blocks + select(partition.streams, tail_blocks, 0)
    together = minimum(blocks, tile.resident)
    least_bytes = gemm.batch * (operand_elements + gemm.m * gemm.n) * WORD
    memory = define("memory", least_bytes // MEMORY_BYTES_PER_NANOSECOND)
    waiting = iterations * (MEMORY_LATENCY // (tile.stages - 1)) // together
    output = starts * (tile_bytes // 128)
    parts = partition.tail_blocks + select(partition.streams, partition.tail, 0)
    has_room = (partition.spread == 0) & (blocks < tile.resident)
    return {
        "launch": 1500,
        "late_start": partition.spread * 300,
        "issue": issue,
        # With one warp to a scheduler, nothing fills its stalls.
        "lone_warp": select(together * tile.threads <= 128, issue // 16, 0),
        "crowding": select(has_room, issue // (8 * blocks), 0),
        "memory": maximum(0, memory - issue),
        "contention": minimum(memory, issue) // 8,
        "starving": maximum(0, waiting - issue),
        # Nothing hides the filling of the pipeline and the epilogue but another resident block.
        "tile_latency": starts * 1200 // together,
        "tile_output": output * tile.slices,
        "narrow_output": select(WIDE_OUTPUT, 0, output),
        "reduction": select(partition.tail > 0, 1500, 0),
        "reduction_depth": parts * 30 // partition.tail,
        "partials": parts * tile_bytes // CACHE_BYTES_PER_NANOSECOND,
    }
