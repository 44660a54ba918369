"""Works in registers, on packets that threads take in the same order as strided_copy's."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import ELEMENT_TYPES, Family, Kernel, Step, Variant, device, i32

from ...common.walk import THREADS, Walk
from ..operation import Broadcast as op

Type = Literal["f32", "f16", "bf16"]


@dataclass(frozen=True)
class Rows(Family):
    type: Type
    b_type: Type

    def variant(self) -> Variant:
        a, b = ELEMENT_TYPES[self.type], ELEMENT_TYPES[self.b_type]
        name = f"broadcast_{self.type}_{self.b_type}"
        packet = 128 // a.bits
        walk = Walk([op.a, op.b, op.y], packet)
        context = {**walk.context, "A_TYPE": a.cuda, "B_TYPE": b.cuda}
        step = Step(
            kernel=Kernel(
                name, "broadcast/rows/combine.cu", "sm_80", context, later_targets=["sm_90"]
            ),
            grid=[walk.runs],
            block=[THREADS],
            dependent=1,
            arguments={
                **walk.arguments,
                "a_per_row": i32(op.a_per_row),
                "b_per_row": i32(op.b_per_row),
                "adds": i32(op.mode_ == "add"),
            },
        )
        b_bytes = packet * b.bits // 8
        traffic = ((op.a.elements + op.y.elements) * a.bits + op.b.elements * b.bits) // 8
        return Variant(
            name=name,
            tile={"rows": 32, "columns": 32 * packet},
            requires=[
                (op.type == self.type, f"a must be {self.type}"),
                (op.b_type == self.b_type, f"b must be {self.b_type}"),
                (op.columns % packet == 0, f"columns must be a multiple of {packet}"),
                (op.a_per_row | op.a.is_aligned(16), "a must be aligned to 16 bytes"),
                (op.b_per_row | op.b.is_aligned(b_bytes), f"b must be aligned to {b_bytes} bytes"),
                (op.y.is_aligned(16), "y must be aligned to 16 bytes"),
                *walk.requires,
            ],
            cost={"launch": 2000, "memory": traffic // device.bandwidth(90)},
            steps=[step],
        )
