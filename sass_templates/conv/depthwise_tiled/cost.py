"""How long the kernels take, in nanoseconds, from the instructions of a warp.

The constants follow the times of each candidate on an H100.
"""

from generator.expand import (
    Expr,
    Knob,
    Value,
    ceil_div,
    conv,
    define,
    device,
    maximum,
    minimum,
    size_of,
)

from ..shared.axes import Number
from .code import Code
from .window import ELEMENT_BYTES, Window

_LAUNCH_NS = 1200
_TRIP_NS = 700  # From a block's start to its first data.
# The cycles for 100 instructions: of a scheduler with enough warps, and of a warp that is alone.
_ISSUE_CYCLES, _ALONE_CYCLES = 115, 330


def resident_blocks(code: Code, shared_bytes: Number) -> Expr:
    fitting = device.shared_bytes_per_sm // (shared_bytes + 1024)
    return define("resident", maximum(minimum(fitting, code.blocks_per_sm), 1))


def parts_of(pieces: Expr, channel_blocks: Expr, resident: Expr) -> tuple[Expr, Expr]:
    """Deals a filter gradient's pieces to parts. Returns those, and the turns of each."""
    # How many blocks each SM is to have, if it can hold them; 0 needs no workspace.
    wanted = minimum(Knob("blocks_per_sm", [6, 3, 0]), resident) * device.sm_count
    turns = define("turns", ceil_div(pieces, maximum(wanted // channel_blocks, 1)))
    return define("parts", ceil_div(pieces, turns)), turns


def cost_of(
    window: Window,
    blocks: Expr,
    resident: Expr,
    instructions: Expr,
    trips: Value,
    drift: Number = 0,
) -> dict[str, Value]:
    """Each of a block's warps has its own scheduler. `drift` adds thousandths to the bytes."""
    per_sm = define("sm_blocks", ceil_div(blocks, device.sm_count))
    instructions = define("instructions", instructions)
    issue = per_sm * instructions * (10 * _ISSUE_CYCLES) // device.clock_mhz
    alone = instructions * (10 * _ALONE_CYCLES) // device.clock_mhz + trips * _TRIP_NS
    main_loop = define("main_loop_ns", _overlapped(issue, ceil_div(per_sm, resident) * alone))
    h, w = window.axes
    result_bytes = (
        ELEMENT_BYTES if window.computes == "filter_gradient" else size_of(conv.type_result)
    )
    plane_bytes = h.sources * w.sources * ELEMENT_BYTES + h.results * w.results * result_bytes
    copy_ns = conv.n * conv.c * plane_bytes // device.bytes_per_ns
    memory = define("memory_ns", copy_ns * (1000 + drift) // 1000)
    return {
        "launch": _LAUNCH_NS,
        "main_loop": main_loop,
        "memory": _overlapped(main_loop, memory) - main_loop,
    }


def _overlapped(first: Expr, second: Expr) -> Expr:
    """Of two activities that hide each other for the most part."""
    return maximum(first, second) + minimum(first, second) // 7
