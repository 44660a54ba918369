"""The time that a product should take, as terms in nanoseconds. They were fitted on an H100."""

from generator.expand import (
    Expr,
    Value,
    ceil_div,
    define,
    device,
    gemm,
    maximum,
    minimum,
    round_up,
    select,
)

from .epilogue import WIDE_OUTPUT
from .partition import Partition
from .tile import WORD, Operand, Tile

# A cycle issues one instruction for each of an SM's four schedulers, at 96% of the peak clock.
CYCLES_PER_MICROSECOND = device.clock_mhz * device.ffma_per_cycle * 96 // (100 * 4 * 32)
MEMORY_BYTES_PER_NANOSECOND = device.bandwidth(90)
CACHE_BYTES_PER_NANOSECOND = device.sm_count * device.per_ns(1531) // 100
ONE_LINE_BYTES_PER_NANOSECOND = device.per_ns(65.7)
MEMORY_LATENCY = 700
# What one SM copies of an operand that it takes in short lines, or an element at a time.
SLOW_COPY_BYTES_PER_NANOSECOND = device.per_ns(10.11)
# On an H100, a lone warp waits for the instructions of a longer loop to be fetched.
LONGEST_CACHED_LOOP = 2000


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
    is_alone = together * tile.threads <= 128

    def copying(operands: list[Operand]) -> Expr:
        stage_bytes = sum(operand.extent * tile.k * WORD for operand in operands)
        return maximum(0, iterations * (stage_bytes // SLOW_COPY_BYTES_PER_NANOSECOND) - issue)

    # Clamped rows of A all read its last row, and 16-byte copies take each read to L2.
    clamped_rows = round_up(gemm.m, tile.m) - gemm.m
    block_k = select(partition.whole > 0, partition.iterations, partition.share) * tile.k
    repeated = clamped_rows * minimum(partition.tiles_n, gemm.sm_count) * block_k * WORD
    rereading = maximum(0, repeated // ONE_LINE_BYTES_PER_NANOSECOND - issue)

    return {
        "launch": 1500,
        "late_start": partition.spread * 300,
        "issue": issue,
        # The fewer warps a scheduler has, the less fills their stalls.
        "few_warps": issue * 16 // (together * tile.threads),
        "fetching": select(is_alone, issue // 2, 0) if instructions > LONGEST_CACHED_LOOP else 0,
        "crowding": select(has_room, issue // (3 * blocks), 0),
        # Short blocks end early, and leave the long ones alone on their SMs.
        "unevenness": select(
            (whole_blocks > 0) & (tail_blocks > 0), partition.iterations * iteration_cycles // 12, 0
        ),
        "short_lines": copying([x for x in tile.operands if x.k_major]) // 4,
        "narrow_copies": copying([x for x in tile.operands if not x.k_major and x.width == 1]) // 4,
        "rereading": rereading if tile.a.k_major and tile.a.width > 1 else 0,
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
