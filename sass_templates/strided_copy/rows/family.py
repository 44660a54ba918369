"""Copies from registers to registers, in packets that threads take in the order of y's axes."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Family,
    Kernel,
    Step,
    Variant,
    ceil_div,
    define,
    device,
    i32,
    i64,
    minimum,
    select,
    size_of,
    u32,
)

from ...common.copied_types import copied_types
from ...common.divisor import divisor
from ...common.walk import THREADS, Walk
from ..operation import StridedCopy as op

Type = Literal["f32", "f16", "bf16"]
# A block stores what it has loaded to this many slices. More would leave a small source, repeated
# many times, with too few blocks.
MOST_REPEATS = 4


@dataclass(frozen=True)
class Rows(Family):
    type: Type
    y_type: Type  # If it is `type`, the variant copies every type of that size.

    def variant(self) -> Variant:
        source, target = ELEMENT_TYPES[self.type], ELEMENT_TYPES[self.y_type]
        types = copied_types(self.type, self.y_type, op.type, op.y_type)
        name = f"strided_copy_{types.suffix}"
        packet = 128 // max(source.bits, target.bits)

        source_bytes, others = packet * source.bits // 8, (op.x1, op.x2, op.x3)
        has_packets = (op.columns % packet == 0) & op.y.is_aligned(packet * target.bits // 8)
        has_packets &= op.x.is_aligned(source_bytes)
        for each in others:
            has_packets &= select(each.is_used, each.is_aligned(source_bytes), 1)
        has_packets = define("has_packets", has_packets)
        walk = Walk([op.x, *others, op.y], select(has_packets, packet, 1))
        context = {**types.context, **walk.context, "PACKET": packet}
        is_stack = op.x1.is_used | op.x2.is_used | op.x3.is_used
        repeats = define("repeats", select(is_stack, 1, minimum(op.slices, MOST_REPEATS)))
        groups = ceil_div(op.slices, repeats)
        blocks = groups * walk.runs
        step = Step(
            kernel=Kernel(
                name, "strided_copy/rows/copy.cu", "sm_80", context, later_targets=["sm_90"]
            ),
            grid=[blocks],
            block=[THREADS],
            dependent=1,
            arguments={
                **walk.arguments,
                "slice_stride": i64(op.y.strides[0]),
                "groups": divisor(groups),
                "slices": u32(op.slices),
                "repeats": u32(repeats),
                "has_packets": i32(has_packets),
            },
        )
        traffic = op.x.elements * groups * size_of(op.type) + op.y.elements * size_of(op.y_type)
        return Variant(
            name=name,
            tile={"rows": 32, "columns": 32 * packet},
            requires=[
                types.requirement,
                *walk.requires,
                (blocks < 2**31, "there must be under 2^31 blocks"),
            ],
            cost={"launch": 2000, "memory": traffic // device.bandwidth(90)},
            steps=[step],
        )
