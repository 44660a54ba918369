"""How long a launch takes, in nanoseconds. The constants were fitted on an H100."""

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

from ..hopper.cost import ns
from .launch import Launch

_LAUNCH_NS = 1800
# For a stage to arrive. For a warp to find a step's addresses, and to copy from one line.
_LOAD_CYCLES, _PLAN_CYCLES, _LINE_CYCLES = 4000, 1100, 63
# For a warp to copy a column of B: by words, by elements, and from many lines of the cache.
_WORD_CYCLES, _ELEMENT_CYCLES, _SCATTERED_CYCLES = 16, 59, 128
# For a step, and for a warpgroup to gather 100 terms of 64 rows.
_STEP_CYCLES, _GATHER_CYCLES = 320, 420
# For a tile, and for 256 sums that are stored in quads or one by one.
_TILE_CYCLES, _QUAD_CYCLES, _SINGLE_CYCLES = 320, 59, 113
_ROW_CYCLES = 12  # For a warp to describe a row in a tile's table.


def cost_of(launch: Launch) -> dict[str, Value]:
    tiling, product, layer = launch.tiling, launch.product, launch.product.layer
    waves = define("waves", ceil_div(launch.jobs, device.sm_count))
    # The phases of a job meet each tap once.
    taps = layer.channels * select(layer.phases > 1, conv.taps, layer.w.taps * layer.h.taps)
    steps = launch.job_steps if product.sums_pixels else ceil_div(taps, tiling.depth)
    sums = tiling.rows * launch.box_columns
    storing = _TILE_CYCLES + sums * select(launch.are_quads, _QUAD_CYCLES, _SINGLE_CYCLES) // 256
    describing = layer.phases * (tiling.rows * _ROW_CYCLES - storing)
    copying = define("copying_cycles", _copying_cycles(launch))
    job = maximum(steps * _step_cycles(launch, copying), describing)
    # Nothing hides the first stage's copies, which find the caches cold.
    main_loop = define("main_loop_ns", ns(waves * job + 2 * copying))
    epilogue = define("epilogue_ns", ns(waves * layer.phases * storing))

    inputs = conv.n * conv.c * conv.input_pixels
    elements = inputs + conv.n * conv.k * conv.output_pixels + conv.k * conv.group_c * conv.taps
    memory = elements * size_of(conv.type) // device.bandwidth(85)
    # The phases along w each write a part of every sector.
    again = (layer.w.phases - 1) * inputs * size_of(conv.type_result)
    cost: dict[str, Value] = {
        "launch": _LAUNCH_NS,
        "main_loop": main_loop,
        "epilogue": epilogue,
        "memory": maximum(memory - main_loop - epilogue, 0),
        "contention": minimum(memory, main_loop + epilogue) // 24,
        "lone_sectors": again // device.bandwidth(80),
    }
    return {**cost, "parts": launch.partials.cost_ns()} if launch.partials else cost


def _step_cycles(launch: Launch, copying: Expr) -> Expr:
    """A step waits for the consumers, whose gathering competes with wgmma, or for its copies."""
    tiling, blocks = launch.tiling, launch.tiling.rows // 64
    patch_bytes = launch.lines * launch.line_length * tiling.size
    gathering = _STEP_CYCLES + blocks * tiling.depth * _GATHER_CYCLES // 100
    shared = define(
        "shared_cycles",
        gathering + blocks * tiling.columns + launch.box_columns + patch_bytes // 80,
    )
    tensor = blocks * 2 * tiling.columns
    return maximum(
        maximum(tensor, shared) + minimum(tensor, shared) // 5,
        (_PLAN_CYCLES + copying) // minimum(launch.stages, 3),
        (_LOAD_CYCLES + copying) // (launch.stages - 1),
    )


def _copying_cycles(launch: Launch) -> Expr:
    """Of the warp that fills a stage."""
    in_runs = select(launch.has_words, _WORD_CYCLES, _ELEMENT_CYCLES)
    column = select(launch.product.dense.has_runs, in_runs, _SCATTERED_CYCLES)
    passes = ceil_div(launch.line_length, 4 * launch.tiling.packet << launch.log_across)
    turns = passes * (ceil_div(launch.lines, 32 >> launch.log_across) + 3)
    return turns * _LINE_CYCLES + select(launch.by_tma, 0, launch.box_columns * column)
