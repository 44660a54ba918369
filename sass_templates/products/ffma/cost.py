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
    moved_bytes = least_bytes + _scattered_bytes(tile, partition, operand_elements)
    memory = define("memory", moved_bytes // MEMORY_BYTES_PER_NANOSECOND)
    waiting = iterations * (MEMORY_LATENCY // (tile.stages - 1)) // together
    output = starts * (tile_bytes // 128)
    parts = partition.tail_blocks + select(partition.streams, partition.tail, 0)
    has_room = (partition.spread == 0) & (blocks < tile.resident)
    is_alone = together * tile.threads <= 128

    iteration_ns = iteration_cycles * 1000 // CYCLES_PER_MICROSECOND
    starts_mixed = (whole_blocks > 0) & (whole_blocks < tile.resident) & (tail_blocks > 0)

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
        # Where long and short blocks start together, some SM may get a long one too many.
        "unevenness": select(
            starts_mixed, (partition.iterations - partition.share) * iteration_ns // 5, 0
        ),
        "clumping": _clumped_iterations(tile, partition, whole_blocks, tail_blocks) * iteration_ns,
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


def _clumped_iterations(
    tile: Tile, partition: Partition, whole_blocks: Expr, tail_blocks: Expr
) -> Value:
    """What the busiest SM gets beyond its share, where each should end with a lone block.

    An SM's blocks end together, so it takes two new ones while another SM gets none. An H100 nearly
    always did that with two resident blocks, and about half of the time with four.
    """
    if tile.resident % 2 != 0:
        return 0
    last_whole = whole_blocks % tile.resident
    lone = select(
        last_whole == 1,
        maximum(partition.iterations - tail_blocks * partition.share, 0),
        select((last_whole == 0) & (tail_blocks == 1), partition.share, 0),
    )
    return select(whole_blocks + tail_blocks > tile.resident, lone * 8 // (5 * tile.resident), 0)


def _scattered_bytes(tile: Tile, partition: Partition, operand_elements: Value) -> Expr:
    """What stream-K reads from DRAM again.

    Its blocks are at different places along k, so tiles share an operand only as far as L2 holds
    the part of it that the tail covers.
    """
    tiles_m = ceil_div(gemm.m, tile.m)

    def again(covered_rows: Expr, extent: Expr, tile_rows: int, readers: Expr) -> Expr:
        covered = minimum(minimum(covered_rows, extent) * gemm.k, operand_elements) * WORD
        missed_percent = minimum(100 * covered // device.l2_bytes, 100)
        loaded = partition.tail * minimum(extent, tile_rows) * gemm.k * WORD
        return (loaded - loaded // readers) * missed_percent // 100

    a = again(partition.tail * tile.m // partition.tiles_n, gemm.m, tile.m, partition.tiles_n)
    b = again(partition.tail * tile.n, gemm.n, tile.n, tiles_m)
    return select(partition.streams, a + b, 0)
