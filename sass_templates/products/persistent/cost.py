"""How long a launch takes, in nanoseconds."""

from generator.expand import Value, ceil_div, define, device, maximum, minimum, select

from .launch import Launch

# For one SM of an H100, and a stage of 128 bytes.
ROW_PS = 2200  # The tensor cores' time for a row of a tile.
GATHERED_ROW_PS = 5500
L2_BYTES_PER_NS = 115
LOAD_LATENCY_NS = 900
RESTART_NS = 1000  # A block that splits k takes one tile, so every wave fills its pipeline anew.


def cost(launch: Launch, weight_bytes: int = 128, least_step_ns: Value = 0) -> dict[str, Value]:
    """A stage has `weight_bytes` for each row of the weights, and 128 for each of the tile's."""
    geometry, groups = launch.geometry, launch.layer.group_count
    height, steps = launch.usual_height, launch.part_steps
    if launch.has_grouped_terms:
        steps = ceil_div(steps, groups)
    blocks = define("blocks", launch.usual_row_tiles * launch.column_jobs * launch.cluster)
    # Larger clusters leave some SMs idle, unless two blocks fit one.
    is_coarse = (launch.cluster > 2) & (geometry.blocks_per_sm == 1)
    sm_count = select(is_coarse, device.sm_count * 10 // 11, device.sm_count)
    waves = define("waves", ceil_div(blocks, sm_count))
    loaded = geometry.places * weight_bytes + 128 * height // launch.pair
    # Every byte from L2 costs power, so it slows a kernel a little even when it is hidden.
    multiplying = maximum(height * ROW_PS // 1000, least_step_ns) + loaded // 2000
    gathering = launch.layer.is_gathered * height * GATHERED_ROW_PS // 1000
    in_flight = (geometry.stages - 1) * minimum(waves, geometry.blocks_per_sm)
    step = maximum(multiplying, loaded // L2_BYTES_PER_NS, gathering, LOAD_LATENCY_NS // in_flight)
    between_tiles = 1000 if geometry.holds_output else 700 + 10 * height
    main_loop = define("main_loop_ns", waves * (steps * step + between_tiles))

    all_steps = ceil_div(launch.terms, geometry.depth)
    weights = launch.column_tiles * geometry.places * weight_bytes * all_steps
    outputs = 2 * launch.rows * launch.columns
    if launch.has_grouped_terms:
        outputs *= groups
    else:
        weights *= minimum(groups, launch.rows)
    memory = (weights + 128 * launch.rows * all_steps + outputs) // device.bytes_per_ns
    # Blocks that wait for DRAM lose more by keeping in step than they gain by sharing rows.
    is_hindered = (launch.pair > 1) & (launch.rows < 768 * groups)
    restarts = ceil_div(blocks, sm_count * geometry.blocks_per_sm) - 1
    exchange = waves * (200 + 24 * minimum(height, 64)) + 150 * launch.parts
    return {
        "launch": 2400 + 2 * geometry.rows,  # A taller kernel has more code to fetch.
        "main_loop": main_loop,
        "memory": maximum(memory - main_loop, 0),
        "contention": minimum(memory, main_loop) // 8,
        "exchange": select(launch.parts > 1, exchange + restarts * RESTART_NS, 0),
        "pairing": select(is_hindered, main_loop // 25, 0),
    }
