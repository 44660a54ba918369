"""The time that a product should take on an H100, as terms in nanoseconds."""

from generator.expand import Value, ceil_div, define, gemm, maximum, minimum, select

from .partition import Partition
from .tile import WORD, Tile
from .timetable import timetable

CYCLES_PER_MICROSECOND = 1900
MEMORY_BYTES_PER_NANOSECOND = 2700
CACHE_BYTES_PER_NANOSECOND = 4000


def cost(tile: Tile, partition: Partition) -> dict[str, Value]:
    warps_per_scheduler = tile.threads / 128
    iteration_cycles = round(len(timetable(tile)) * max(1.0, warps_per_scheduler))
    tile_bytes = tile.m * tile.n * WORD

    # The busiest SM decides.
    whole_blocks = ceil_div(partition.whole, gemm.sm_count)
    tail_blocks = ceil_div(partition.tail_blocks, gemm.sm_count)
    iterations = whole_blocks * partition.iterations + tail_blocks * partition.share
    issue = define("issue", iterations * iteration_cycles * 1000 // CYCLES_PER_MICROSECOND)
    starts = whole_blocks + tail_blocks * select(partition.streams, 2, 1)
    least_bytes = gemm.batch * ((gemm.m + gemm.n) * gemm.k + gemm.m * gemm.n) * WORD
    memory = define("memory", least_bytes // MEMORY_BYTES_PER_NANOSECOND)
    parts = partition.tail_blocks + select(partition.streams, partition.tail, 0)
    return {
        "launch": 1500,
        "issue": issue,
        "memory": maximum(0, memory - issue),
        "contention": minimum(memory, issue) // 8,
        # Nothing hides the filling of the pipeline and the epilogue but another resident block.
        "tile_latency": ceil_div(starts, tile.resident) * 1200,
        "tile_output": starts * (tile_bytes * tile.slices // 128),
        "reduction": select(partition.tail > 0, 1500, 0),
        "partials": parts * tile_bytes // CACHE_BYTES_PER_NANOSECOND,
    }
