"""One way to compute the operation: when it is legal, and how its kernel is launched."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import ELEMENT_TYPES, Family, Kernel, Knob, Step, Variant, f32, i64, ptr

from ..operation import MyOperation as op


@dataclass(frozen=True)
class Simple(Family):
    type: Literal["f32", "f16", "bf16"]

    def variant(self) -> Variant:
        name = f"my_operation_simple_{self.type}"
        macros = {"ELEMENT": ELEMENT_TYPES[self.type].cuda}
        step = Step(
            kernel=Kernel(name, "my_operation/simple/kernel.cu", "sm_80", macros),
            grid=[op.rows],
            block=[Knob("threads", [128, 512])],  # `warpwright tune` tries each value.
            arguments={
                "x": ptr(op.x),
                "x_stride": i64(op.x.strides[0]),
                "bias": ptr(op.bias),
                "y": ptr(op.y),
                "y_stride": i64(op.y.strides[0]),
                "columns": i64(op.columns),
                "scale": f32(op.scale),
            },
        )
        return Variant(
            name=name,
            tile={"columns": 128},  # `warpwright verify` tries extents around these sizes.
            requires=[(op.type == self.type, f"it is for {self.type}")],
            steps=[step],
        )
