"""How long a launch takes, in nanoseconds. The cycles are counted from the code, and not fitted."""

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

from .launch import Launch
from .window import BY_ROWS

_LAUNCH_NS = 4500
_L2_BYTES_PER_CYCLE = 40
# For a stage to arrive. For a warp to find a step's addresses, and to copy from one line.
_LOAD_CYCLES, _PLAN_CYCLES, _LINE_CYCLES = 1200, 1200, 70
# For a warp to copy a column of B: by words, by elements, and from many lines of the cache.
_WORD_CYCLES, _ELEMENT_CYCLES, _SCATTERED_CYCLES = 10, 40, 70
# For a tile, and for 256 sums that are stored in quads or one by one.
_TILE_CYCLES, _QUAD_CYCLES, _SINGLE_CYCLES = 500, 20, 40
_ROW_CYCLES = 10  # For a warp to describe a row in a tile's table.


def cost_of(launch: Launch) -> dict[str, Value]:
    tiling, product, layer = launch.tiling, launch.product, launch.product.layer
    waves = define("waves", ceil_div(launch.jobs, device.sm_count))
    # The phases of a job meet each tap once.
    taps = layer.channels * select(layer.phases > 1, conv.taps, layer.w.taps * layer.h.taps)
    steps = launch.job_steps if product.sums_pixels else ceil_div(taps, tiling.depth)
    sums = tiling.rows * launch.box_columns
    storing = _TILE_CYCLES + sums * select(launch.are_quads, _QUAD_CYCLES, _SINGLE_CYCLES) // 256
    describing = layer.phases * (tiling.rows * _ROW_CYCLES - storing)
    job = maximum(steps * _step_cycles(launch), describing)
    main_loop = define("main_loop_ns", _ns(waves * job))
    epilogue = define("epilogue_ns", _ns(waves * layer.phases * storing))

    filter_elements = conv.k * conv.group_c * conv.taps
    elements = conv.n * (conv.c * conv.input_pixels + conv.k * conv.output_pixels) + filter_elements
    memory = elements * size_of(conv.type) // device.bandwidth(85)
    cost: dict[str, Value] = {
        "launch": _LAUNCH_NS,
        "main_loop": main_loop,
        "epilogue": epilogue,
        "memory": maximum(memory - main_loop - epilogue, 0),
        "contention": minimum(memory, main_loop + epilogue) // 6,
    }
    return {**cost, "parts": launch.partials.cost_ns()} if launch.partials else cost


def _step_cycles(launch: Launch) -> Expr:
    """A step takes as long as the slowest of the tensor cores, shared memory and the loads."""
    tiling, layer, columns = launch.tiling, launch.product.layer, launch.box_columns
    blocks, patch_bytes = tiling.rows // 64, launch.lines * launch.line_length * tiling.size
    # The rows of an image share banks, unless each is a line with a pitch of our choice.
    conflicts = select((BY_ROWS == 0) & (layer.h.taps > 1), 160, 115)
    gathering = blocks * 2 * tiling.depth * conflicts // 100 + 2 * tiling.depth
    shared = gathering + blocks * tiling.columns + columns + patch_bytes // 64

    in_runs = select(launch.has_words, _WORD_CYCLES, _ELEMENT_CYCLES)
    column = select(launch.product.dense.has_runs, in_runs, _SCATTERED_CYCLES)
    passes = ceil_div(launch.line_length, 4 * tiling.packet << launch.log_across)
    turns = passes * (ceil_div(launch.lines, 32 >> launch.log_across) + 3)
    copying = turns * _LINE_CYCLES + select(launch.by_tma, 0, columns * column)
    return maximum(
        blocks * 2 * tiling.columns * 11 // 10,
        shared,
        (patch_bytes + 128 * columns) // _L2_BYTES_PER_CYCLE,
        (_PLAN_CYCLES + copying) // minimum(launch.stages, 3),
        (_LOAD_CYCLES + copying) // (launch.stages - 1),
    )


def _ns(cycles: Expr) -> Expr:
    return cycles * 1000 // device.clock_mhz
