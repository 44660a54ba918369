"""How long a launch takes, in nanoseconds."""

from generator.expand import Value, ceil_div, define, device, maximum, minimum, round_up, select

from .launch import ROW_UNIT, TILE_WEIGHTS, Launch

# For one SM.
ROW_PS = 2400  # The tensor cores' time for a row of a tile, in a stage of 128 bytes.
LEAST_STEP_NS = 150
L2_BYTES_PER_NS = 70
TILE_NS, EXCHANGE_NS = 500, 700


def cost(
    launch: Launch,
    weight_bytes: int = 128,
    row_ps: int = ROW_PS,
    least_step_ns: Value = LEAST_STEP_NS,
) -> dict[str, Value]:
    """A stage has `weight_bytes` for each row of the weights, and 128 for each of the tile's."""
    geometry, groups = launch.geometry, launch.layer.group_count
    row_tiles: Value = launch.row_tiles
    height, steps, matrices = launch.height, launch.part_steps, groups
    if launch.has_grouped_rows:
        # The groups are uneven, so a tile's worth of slack is half used.
        matrices = minimum(groups, launch.rows)
        row_tiles = maximum(launch.rows // launch.tile_rows + matrices * 2 // 3, matrices, 1)
        height = round_up(ceil_div(launch.rows, row_tiles), ROW_UNIT)
    elif launch.has_grouped_terms:
        row_tiles, steps = launch.row_tiles * groups, ceil_div(steps, groups)
    blocks = define("blocks", row_tiles * launch.column_jobs * launch.cluster)
    # Larger clusters leave some SMs idle.
    sm_count = select(launch.cluster > 2, device.sm_count * 10 // 11, device.sm_count)
    waves = define("waves", ceil_div(blocks, sm_count))
    loaded = TILE_WEIGHTS * weight_bytes + 128 * height // launch.pair
    multiplying = height * row_ps // 1000 + loaded // 600
    step = maximum(multiplying, loaded // L2_BYTES_PER_NS, least_step_ns)
    main_loop = define("main_loop_ns", waves * (steps * step + TILE_NS))

    all_steps = ceil_div(launch.terms, geometry.depth)
    weights = launch.column_tiles * TILE_WEIGHTS * weight_bytes * all_steps
    outputs = 2 * launch.rows * launch.columns
    if launch.has_grouped_terms:
        outputs *= groups
    else:
        weights *= matrices
    memory = (weights + 128 * launch.rows * all_steps + outputs) // device.bytes_per_ns
    return {
        "launch": 2500,
        "main_loop": main_loop,
        "memory": maximum(memory - main_loop, 0),
        "contention": minimum(memory, main_loop) // 6,
        "exchange": select(launch.parts > 1, waves * EXCHANGE_NS, 0),
    }
