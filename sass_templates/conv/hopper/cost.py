"""How long a product on the wgmma kernels takes, in nanoseconds.

The constants were fitted to the times of all candidates on an H100, with another kernel between
the calls.
"""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import Expr, Value, ceil_div, define, device, maximum, minimum, select

from ...products.hopper.tiling import STAGE_DEPTH_BYTES, Tiling
from ..shared.axes import Number

_LAUNCH_NS, _PERSISTENT_LAUNCH_NS = 2800, 5100
# Of an SM, in a cycle. The first counts multiply-adds, times the bytes of an element.
_TENSOR_RATE, _SHARED_BYTES = 3770, 200
# An SM's share of L2 in ten cycles, when all SMs are loading different lines.
_L2_BYTES = 360
# For TMA to gather 100 pixels, and for a warp to ask it for a box.
_GATHER_CYCLES, _BOX_CYCLES = 130, 170
# For TMA to fill a row with zeros, which holds up all its loads.
PADDING_CYCLES = 9
# From a stage's release until it is full again.
_REFILL_CYCLES = 1300
# Partners wait for each other, at the start and at every step.
_PAIRING_NS, _PAIRING_PERCENT = 220, 10
_CROWDING_PERCENT = 4
# For _contention: of TMA with L2, of the loads with wgmma, and of all that with DRAM.
_LOADS_PERCENT, _STEP_PERCENT, _MEMORY_PERCENT = 56, 17, 24

# What a byte of the filter costs L2, in percent: all SMs ask for the same lines.
FILTER_PERCENT = 61


@dataclass(frozen=True, eq=False, kw_only=True)
class Loads:
    """What a block asks of TMA in a step."""

    # Rows of a stage, less those from a partner, and discounted where other SMs ask for them too.
    l2_rows: Number
    gathered_pixels: Number
    # The rows that lie wholly outside their tensor, in one of every so many tiles.
    padded_rows: Expr
    padded_every: Expr
    boxes: Number
    warps: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    tiling: Tiling
    loads: Loads
    is_persistent: bool = False
    # Those of a persistent kernel count once for each tile.
    blocks: Expr
    cluster: Number
    is_paired: Value
    # How many blocks an SM holds, and the stages of each.
    resident: Number
    stages: Value

    @cached_property
    def waves(self) -> Expr:
        """The blocks of the busiest SM."""
        return define("waves", ceil_div(self.blocks, self._usable_sms))

    def cost(self, steps: Expr, ending_ns: Expr, moved_bytes: Expr) -> dict[str, Value]:
        """The busiest SM takes so many steps. A tile needs `ending_ns` besides its own."""
        waves, steps = self.waves, define("busiest_steps", steps)
        last = define("last_blocks", self.blocks - (waves - 1) * self._usable_sms)
        full_step, last_step = self._step("full", self._usable_sms), self._step("last", last)
        main_loop = define("main_loop_ns", ns(steps * self._multiplying))
        busy = define("busy_ns", ns(steps * (((waves - 1) * full_step + last_step) // waves)))
        ending = define("ending_ns", ceil_div(waves, self._together) * ending_ns)
        # Where two blocks fit on an SM, large clusters double up on some while others are free.
        is_crowded = (self.resident > 1) & (self.cluster > 2) & (2 * self.blocks > device.sm_count)
        return {
            "launch": _PERSISTENT_LAUNCH_NS if self.is_persistent else _LAUNCH_NS,
            "main_loop": main_loop,
            "loads": busy - main_loop,
            "pairing": select(self.is_paired, _PAIRING_NS + busy * _PAIRING_PERCENT // 100, 0),
            "crowding": select(is_crowded, busy * _CROWDING_PERCENT // 100, 0),
            "epilogue": ending,
            **memory_terms(moved_bytes, busy + ending),
        }

    @cached_property
    def _usable_sms(self) -> Expr:
        """Large clusters leave some SMs of each GPC idle."""
        percent = select(self.cluster <= 2, 100, select(self.cluster % 3 == 0, 85, 91))
        return define("usable_sms", maximum(device.sm_count * percent // 100, 1))

    @cached_property
    def _together(self) -> Expr:
        return define("together", maximum(minimum(self.waves, self.resident), 1))

    @property
    def _multiplying(self) -> int:
        """The cycles of a step. TMA writes the stage, and each warpgroup reads its A and all B."""
        (rows, columns), element = self.tiling.tile, self.tiling.element
        products = len(element.products) // element.planes
        lines = rows + columns + products * rows // 64 * (64 + columns)
        shared = lines * STAGE_DEPTH_BYTES // _SHARED_BYTES
        return max(products * tensor_cycles(rows, columns), shared)

    @cached_property
    def _loading(self) -> tuple[Expr, Expr]:
        """The cycles of a step's loads if L2 is idle, and those that all SMs' take of L2."""
        loads = self.loads
        alone = maximum(
            loads.gathered_pixels * _GATHER_CYCLES // 100,
            loads.boxes * _BOX_CYCLES // (loads.warps * self._together),
            _REFILL_CYCLES // (self._together * self.stages),
        )
        of_l2 = loads.l2_rows * (10 * STAGE_DEPTH_BYTES) // _L2_BYTES
        return define("lone_load_cycles", alone), define("l2_cycles", of_l2)

    def _step(self, wave: str, busy_sms: Expr) -> Expr:
        alone, of_l2 = self._loading
        waiting = define(f"{wave}_l2_cycles", of_l2 * busy_sms // device.sm_count)
        loading = maximum(alone, waiting) + _contention(alone, waiting, _LOADS_PERCENT)
        # With few waves, some SM gets more than its share of the padded tiles.
        padded_tiles = ceil_div(self.waves, self.loads.padded_every)
        padding = self.loads.padded_rows * PADDING_CYCLES * padded_tiles // self.waves
        loading = define(f"{wave}_load_cycles", loading + padding)
        multiplying = self._multiplying
        return maximum(loading, multiplying) + _contention(loading, multiplying, _STEP_PERCENT)


def tensor_cycles(rows: int, columns: int) -> int:
    """Of one step."""
    return rows * columns * STAGE_DEPTH_BYTES // _TENSOR_RATE


def ns(cycles: Number) -> Expr:
    return cycles * 1000 // device.clock_mhz


def memory_terms(moved_bytes: Expr, busy_ns: Expr) -> dict[str, Value]:
    memory = define("memory_ns", moved_bytes // device.bandwidth(105))
    return {
        "memory": maximum(memory - busy_ns, 0),
        "contention": _contention(memory, busy_ns, _MEMORY_PERCENT),
    }


def _contention(first: Expr, second: Number, percent: int) -> Expr:
    """What the shorter of two activities adds to the longer: so many percent if they are equal."""
    shorter = minimum(first, second)
    return shorter * percent // maximum(first, second, 1) * shorter // 100
