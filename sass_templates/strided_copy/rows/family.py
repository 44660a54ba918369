"""Copies from registers to registers, in packets that threads take in the order of y's axes."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Family,
    Kernel,
    Step,
    Variant,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    select,
    size_of,
    u32,
)
from generator.expand.members import Tensor

from ...common.copied_types import copied_types
from ...common.divisor import divisor
from ..operation import StridedCopy as op

Type = Literal["f32", "f16", "bf16"]
THREADS, TURNS = 256, 4
# A block stores what it has loaded to this many slices. More would leave a small source, repeated
# many times, with too few blocks.
MOST_REPEATS = 4


def _strides(tensor: Tensor) -> list[Expr]:
    """Of the outer axis, the inner one and the rows."""
    return [select(tensor.extents[axis] > 1, tensor.strides[axis], 0) for axis in (-4, -3, -2)]


def _rows(tensor: Tensor) -> Arguments:
    outer, inner, row = map(u32, _strides(tensor))
    return {"data": ptr(tensor), "outer_stride": outer, "inner_stride": inner, "row_stride": row}


@dataclass(frozen=True)
class Rows(Family):
    type: Type
    y_type: Type  # If it is `type`, the variant copies every type of that size.

    def variant(self) -> Variant:
        source, target = ELEMENT_TYPES[self.type], ELEMENT_TYPES[self.y_type]
        types = copied_types(self.type, self.y_type, op.type, op.y_type)
        name = f"strided_copy_{types.suffix}"
        packet = 128 // max(source.bits, target.bits)
        context = {**types.context, "PACKET": packet}
        context |= {"THREADS": THREADS, "TURNS": TURNS}

        source_bytes, others = packet * source.bits // 8, (op.x1, op.x2, op.x3)
        tensors = op.x, *others, op.y
        has_packets = (op.columns % packet == 0) & op.y.is_aligned(packet * target.bits // 8)
        has_packets &= op.x.is_aligned(source_bytes)
        for each in others:
            has_packets &= select(each.is_used, each.is_aligned(source_bytes), 1)
        has_packets = define("has_packets", has_packets)
        in_row = define("in_row", op.columns // select(has_packets, packet, 1))
        accesses = define("accesses", op.outer * op.inner * op.rows * in_row)
        is_stack = op.x1.is_used | op.x2.is_used | op.x3.is_used
        repeats = define("repeats", select(is_stack, 1, minimum(op.slices, MOST_REPEATS)))
        groups = ceil_div(op.slices, repeats)
        blocks = groups * ceil_div(accesses, THREADS * TURNS)
        step = Step(
            kernel=Kernel(
                name, "strided_copy/rows/copy.cu", "sm_80", context, later_targets=["sm_90"]
            ),
            grid=[blocks],
            block=[THREADS],
            dependent=1,
            arguments={
                **{each.name: _rows(each) for each in tensors},
                "slice_stride": i64(op.y.strides[0]),
                "groups": divisor(groups),
                "in_row": divisor(in_row),
                "rows": divisor(op.rows),
                "inner": divisor(op.inner),
                "accesses": u32(accesses),
                "slices": u32(op.slices),
                "repeats": u32(repeats),
                "has_packets": i32(has_packets),
            },
        )
        traffic = op.x.elements * groups * size_of(op.type) + op.y.elements * size_of(op.y_type)
        longest = maximum(*(stride for each in tensors for stride in _strides(each)))
        return Variant(
            name=name,
            tile={"rows": 32, "columns": 32 * packet},
            requires=[
                types.requirement,
                (accesses <= 2**31, "a slice must take at most 2^31 accesses"),
                (longest < 2**32, "the strides within a slice must be under 2^32"),
                (blocks < 2**31, "there must be under 2^31 blocks"),
            ],
            cost={"launch": 2000, "memory": traffic // device.bandwidth(90)},
            steps=[step],
        )
