"""What the families share: the problem as rows, its arrays as arguments, and its cost."""

from collections.abc import Sequence

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Kernel,
    Value,
    Workspace,
    ceil_log2,
    define,
    device,
    f32,
    maximum,
    minimum,
    null,
    ptr,
    select,
    size_of,
    u32,
)
from generator.expand.members import Tensor

from ..operation import TYPES
from ..operation import Norm as op

PACKET_BYTES = 16
LAUNCH_NS = 2000

# In memory the tensor is [outer, c, inner].
inner = define("inner", select(op.is_first, op.pixels, 1))
outer = define("outer", op.n * op.pixels // inner)
is_over_channels = ~(op.is_batch | op.is_group)
is_centered = op.mode != "rms"
is_log = op.mode == "log_softmax"
packet = define("packet", PACKET_BYTES // size_of(op.type))
alignment = minimum(*(each.alignment for each in (op.x, op.y, op.dy, op.dx, op.forward_y)))
is_aligned = define("is_aligned", alignment >= PACKET_BYTES)


def kernel(name: str, template: str, later: Sequence[str] = ("sm_90",), **macros: int) -> Kernel:
    codes = {f"{each.upper()}_CODE": ELEMENT_TYPES[each].code for each in TYPES}
    return Kernel(name, template, "sm_80", codes | macros, later_targets=later)


def power_of_two(least: Value) -> Expr:
    return 1 << ceil_log2(maximum(least, 1))


def clamp(value: Value, least: Value, most: Value) -> Expr:
    return maximum(minimum(value, most), least)


def array(tensor: Tensor, when: Value = 1) -> Arguments:
    """An Array of arrays.cuh."""
    return {"data": ptr(select(when, tensor, null)), "type": u32(tensor.type)}


def either(condition: Value, first: Tensor, second: Tensor) -> Arguments:
    return {
        "data": ptr(select(condition, first, second)),
        "type": u32(select(condition, first.type, second.type)),
    }


class Pairs:
    """Two arrays of floats in the workspace."""

    def __init__(self, name: str, count: Value, has: tuple[Value, Value] = (1, 1)) -> None:
        self._has = dict(zip(("first", "second"), has, strict=True))
        self.slices = {
            member: Workspace(f"{name}_{member}", select(exists, 4 * count, 0))
            for member, exists in self._has.items()
        }

    def argument(self, when: Value = 1) -> Arguments:
        return {
            member: ptr(select(when, select(self._has[member], memory, null), null))
            for member, memory in self.slices.items()
        }


NO_PAIRS: Arguments = {"first": ptr(null), "second": ptr(null)}
STATISTICS_OUT: Arguments = {"mean": array(op.mean), "rstd": array(op.rstd)}
RUNNING: Arguments = {
    "mean": array(op.running_mean),
    "variance": array(op.running_variance),
    "momentum": f32(op.momentum),
}
STATISTICS_IN: Arguments = {
    "mean": either(op.is_frozen, op.frozen_mean, op.saved_mean),
    "scale": either(op.is_frozen, op.frozen_variance, op.saved_rstd),
    "is_variance": u32(op.is_frozen),
    "epsilon": f32(op.epsilon),
}


def memory_ns(reads: Value) -> Expr:
    """Of reading the inputs so many times, and writing the result."""
    passes = select(op.is_forward, 1, 2) * reads + 1
    return op.x.elements * size_of(op.type) * passes // device.bandwidth(95)


def issue_ns(instructions: Value) -> Expr:
    """Of so many instructions of single threads, at three quarters of the SMs' rate."""
    return instructions // (device.sm_count * device.per_ns(96))
