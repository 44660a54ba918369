"""How long multiply.cu and add_pieces.cu take, in nanoseconds, by the device's own rates.

The counts of cycles beside the multiplications were fitted on an H100.
"""

from generator.expand import (
    Expr,
    Value,
    ceil_div,
    conv,
    define,
    device,
    maximum,
    minimum,
    select,
    size_of,
)

from ...common.tile_order import STREAM_K, Partition
from .multiplier import Multiplier
from .product import Product

_LAUNCH_NS, _ADDING_NS, _PIECE_NS = 3500, 3500, 78
# Of a block's first loads and last stores, and of the loads of one step.
_TILE_LATENCY_NS, _STEP_LATENCY_NS = 900, 400
# A step by single elements, whose addresses a lone block works out with nothing to hide them.
_GATHER_LATENCY_NS = 2000
# Of an SM. For a step: by the pass, for every four warps; and for 4 KB of operands.
_STEP_CYCLES = {"forward": 40, "input_gradient": 40, "filter_gradient": 10}
_COPY_CYCLES = 23
_GATHER_CYCLES = 22  # For 64 single elements.
# For a tile: for every four warps, and for 256 sums that are stored as packets or one by one.
_TILE_CYCLES, _PACKET_CYCLES, _SCATTER_CYCLES = 300, 41, 130
_FFMA_PERCENT = 130  # The time of the FFMA loop, over that of its multiplications.
_L2_BYTES_PER_CYCLE = 45


def cost_of(multiplier: Multiplier, product: Product, part: Partition) -> dict[str, Value]:
    rows, columns, depth = multiplier.tile
    blocks = define("blocks", ceil_div(part.whole, device.sm_count))
    takers = define("sharing_blocks", ceil_div(part.takers, device.sm_count))
    # An SM gets phases of all lengths, but may get the longest.
    mean_steps = ceil_div(product.mean_depth, depth)
    whole_steps = maximum(blocks * mean_steps, minimum(blocks, 1) * part.steps)
    steps = define("busiest_steps", whole_steps + takers * part.share)

    tile = _TILE_CYCLES * multiplier.tiling.threads // 128
    packets, scattered = (
        tile + rows * columns // 256 * x for x in (_PACKET_CYCLES, _SCATTER_CYCLES)
    )
    tiles = blocks * select(product.is_packed, packets, scattered) + takers * packets
    cycles = steps * _step_cycles(multiplier, product) + tiles
    step_latency = _STEP_LATENCY_NS if multiplier.by_packets else _GATHER_LATENCY_NS
    latency = (blocks + takers) * _TILE_LATENCY_NS + steps * step_latency // (multiplier.stages - 1)
    together = minimum(blocks + takers, multiplier.resident_blocks)
    main_loop = define(
        "main_loop_ns", _overlapped(cycles * 1000 // device.clock_mhz, latency // together)
    )

    piece_bytes = part.pieces * minimum(product.rows.count, rows) * (4 * columns)
    adding = _ADDING_NS + _PIECE_NS * part.pieces // part.shared_tiles
    return {
        "launch": _LAUNCH_NS,
        "main_loop": main_loop,
        "memory": _overlapped(main_loop, _memory_ns(multiplier, product, part)) - main_loop,
        "pieces": select(part.shared_tiles > 0, adding + piece_bytes // device.bytes_per_ns, 0),
    }


def _step_cycles(multiplier: Multiplier, product: Product) -> Expr:
    rows, columns, depth = multiplier.tile
    if multiplier.on_tensor_cores:
        multiplying = rows * columns * depth * multiplier.size // 2 // device.mma_per_cycle
    else:
        multiplying = rows * columns * depth * _FFMA_PERCENT // 100 // device.ffma_per_cycle
    elements = (rows + columns) * depth
    others = _STEP_CYCLES[product.form] * multiplier.tiling.threads // 128
    others += _COPY_CYCLES * elements * multiplier.size // 4096
    if not multiplier.by_packets:
        others += _GATHER_CYCLES * elements // 64
    # L2 sends whole sectors of 32 bytes, and a pixel's channels may fill only half of one.
    channels = (product.rows if product.form == "filter_gradient" else product.depth).digits[0]
    is_sparse = channels.extent * multiplier.size == 16 if multiplier.by_packets else 0
    lines = select(is_sparse, 2 * rows, rows) + minimum(product.columns.count, columns)
    loaded = lines * (depth * multiplier.size)
    return maximum(multiplying + others, loaded // _L2_BYTES_PER_CYCLE)


def _memory_ns(multiplier: Multiplier, product: Product, part: Partition) -> Expr:
    rows, columns, depth = multiplier.tile
    operands = define(
        "operand_bytes", (product.a.elements + product.b.elements) * size_of(conv.type)
    )
    moved = operands + product.result_elements * size_of(conv.type_result)
    if product.form == "filter_gradient":
        # Under stream-K the blocks that run together are at different pixels, and share less of L2.
        line = minimum(product.rows.count, rows) + minimum(product.columns.count, columns)
        streamed = part.shared_tiles * part.steps * line * (depth * multiplier.size)
        misses = (part.split == STREAM_K) & (2 * operands > device.l2_bytes)
        moved = maximum(moved, misses * streamed * 2 // 5)
    return define("memory_ns", moved // device.bytes_per_ns)


def _overlapped(first: Expr, second: Expr) -> Expr:
    """The time of two activities that overlap only in part."""
    return maximum(first, second) + minimum(first, second) // 2
