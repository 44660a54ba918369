from dataclasses import dataclass
from typing import Literal

from generator.expand import ELEMENT_TYPES, Family, Kernel, Knob, Step, Variant, f32, i64, ptr

from ..operation import RmsNorm as op


@dataclass(frozen=True)
class Rows(Family):
    type: Literal["f32", "f16", "bf16"]
    width: Literal[1, 2, 4]  # The elements of one load.

    def variant(self) -> Variant:
        name = f"rms_norm_{self.type}_x{self.width}"
        element, matrices = ELEMENT_TYPES[self.type], (op.x, op.residual, op.y, op.sum)
        entry = f"normalize<{element.cuda}, {self.width}>"
        arguments = {"columns": i64(op.columns), "epsilon": f32(op.epsilon), "gain": ptr(op.gain)}
        for each in matrices:
            arguments |= {each.name: ptr(each), f"{each}_stride": i64(each.strides[0])}
        kernel = Kernel(name, "rms_norm/rows/rows.cu", "sm_80", entry=entry)
        threads = Knob("threads", [256, 64, 1024])
        step = Step(kernel=kernel, grid=[op.rows], block=[threads], arguments=arguments)
        size = self.width * element.bits // 8
        requires = [
            (op.type == self.type, f"it is for {self.type}"),
            (op.columns % self.width == 0, f"columns must be a multiple of {self.width}"),
            *((each.is_aligned(size), f"{each} is not aligned") for each in (*matrices, op.gain)),
        ]
        return Variant(name=name, tile={"columns": 64}, requires=requires, steps=[step])
