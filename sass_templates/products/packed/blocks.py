"""How mma.cu deals a problem to blocks, teams and warps, and how long that takes."""

from generator.expand import (
    Expr,
    Knob,
    Value,
    ceil_div,
    ceil_log2,
    define,
    device,
    maximum,
    minimum,
    round_up,
    select,
)

from .layout import STEP_TERMS, STRIP_ROWS, code_bytes
from .problem import Packed

ROW_BYTES = 2 * STEP_TERMS
PATCH_BYTES = 512  # The sums of a strip by 8 rows.
WARP_STRIPS = 2  # One or four were no faster.
MOST_WARPS = 8  # On an H100, blocks of 16 or 32 were never faster.
MOST_PASSES = 8  # Of a team over the rows of x. Each takes four registers.

# For one SM, fitted on an H100 and an H200.
CONVERSION_CYCLES = {"int4": 32, "int8": 70, "mxfp4": 56}  # Of a tile.
L2_BYTES_PER_CYCLE, WARP_CYCLES = 40, 110
LAUNCH_NS, WAVE_NS, ROUND_NS, EXCHANGE_NS, ADDITION_NS = 2500, 820, 230, 500, 2200


class Blocks:
    def __init__(self, layer: Packed, weights: str, rows: int) -> None:
        self.layer, self.weights, self.rows = layer, weights, rows
        op, layout = layer.op, layer.op.layout
        self.least_resident = {8: 3, 16: 2, 32: 2, 64: 1}[rows]  # Of MOST_WARPS, by registers.
        sizes = [size for size in (1, 2, 4, 8) if 2 * size * MOST_PASSES >= rows]
        self.team_warps, warps = Knob("team_warps", sizes), Knob("warps", [MOST_WARPS, 4])
        self.strips = self.team_warps * WARP_STRIPS
        self.column_tiles = ceil_div(op.weight_rows, self.strips * STRIP_ROWS)

        self.split = Knob("split", [1, 2, 4])
        self.part_steps = define("part_steps", ceil_div(layout.steps, self.split))
        self.parts = define("parts", ceil_div(layout.steps, self.part_steps))
        self.cluster = select(device.compute_capability == 90, self.parts, 1)
        self.is_added_later = self.parts > self.cluster

        passes = 1 << ceil_log2(ceil_div(minimum(op.rows, rows), 2 * self.team_warps))
        self.x_bytes = define("x_bytes", passes * self.team_warps * (2 * ROW_BYTES))
        self.tile_bytes = define("tile_bytes", code_bytes(weights) + layout.strip_record_bytes)
        self.warp_bytes = round_up(WARP_STRIPS * self.tile_bytes, 128)
        self.stage_bytes = define("stage_bytes", self.x_bytes + self.team_warps * self.warp_bytes)
        sums = self.strips * (rows // 8 * PATCH_BYTES)
        self.team_bytes = define("team_bytes", maximum(2 * self.stage_bytes, sums))
        inbox_bytes = (self.cluster - 1) * sums + 8  # With its barrier.
        fitting = (device.max_shared_bytes - inbox_bytes) // self.team_bytes
        self.teams = define("teams", minimum(warps // self.team_warps, self.part_steps, fitting))
        self.shared_bytes = define("shared_bytes", self.teams * self.team_bytes + inbox_bytes)

    @property
    def row_tiles(self) -> Expr:
        """With experts it is a bound: each may end in a short tile, as may the rows after them."""
        rows: Expr = self.layer.op.rows
        if not self.layer.is_grouped:
            return ceil_div(rows, self.rows)
        groups = minimum(self.layer.op.experts + 1, rows)
        return groups + (rows - groups) // self.rows

    def cost(self) -> dict[str, Value]:
        """An SM's throughput, one warp's latency and the memory each bound it, and overlap well."""
        op, layout = self.layer.op, self.layer.op.layout
        matrices = minimum(self.layer.group_count, op.rows)
        row_tiles = maximum(ceil_div(op.rows, self.rows) + (matrices - 1) // 2, matrices)
        # Larger clusters leave some SMs idle.
        sm_count = select(self.cluster > 2, device.sm_count * 10 // 11, device.sm_count)
        blocks = define("sm_blocks", ceil_div(row_tiles * self.column_tiles * self.parts, sm_count))
        warps, rounds = self.teams * self.team_warps, ceil_div(self.part_steps, self.teams)
        by_memory = device.shared_bytes_per_sm // (self.shared_bytes + 1024)
        waves = ceil_div(blocks, minimum(by_memory, self.least_resident * MOST_WARPS // warps))

        # mma.sync holds the issue port, so its time adds to the conversion's.
        products = 9 * STRIP_ROWS * STEP_TERMS * self.rows // (5 * device.mma_per_cycle)
        tile = define("tile_cycles", CONVERSION_CYCLES[self.weights] + products)
        x_bytes = minimum(ceil_div(op.rows, matrices), self.rows) * ROW_BYTES
        loading = (x_bytes + self.strips * self.tile_bytes) // L2_BYTES_PER_CYCLE
        cycles = rounds * self.teams * maximum(self.strips * tile, loading) + warps * WARP_CYCLES
        busy = define("busy_ns", blocks * cycles * 1000 // device.clock_mhz)
        round_ns = ROUND_NS + 3370 * WARP_STRIPS * tile // device.clock_mhz
        waiting = define("waiting_ns", waves * (rounds * round_ns + WAVE_NS))
        memory = matrices * layout.steps * layout.strips * self.tile_bytes // device.bytes_per_ns
        longest = define("longest_ns", maximum(busy, waiting, memory))
        return {
            "launch": LAUNCH_NS,
            "main_loop": longest,
            "contention": (busy + waiting + memory - longest) * 16 // 100,
            "parts": select(self.is_added_later, ADDITION_NS, (self.parts - 1) * EXCHANGE_NS),
        }
