from dataclasses import dataclass

from generator.expand import Family, Kernel, Knob, Step, Variant, f32, i64, ptr

from ..operation import Pairs as op


@dataclass(frozen=True)
class Plain(Family):
    def variant(self) -> Variant:
        step = Step(
            kernel=Kernel("pairs_plain", "pairs/plain/plain.cu", "sm_80"),
            grid=[op.rows],
            block=[Knob("threads", [32, 64])],
            arguments={
                "columns": i64(op.columns),
                "sign": i64(op.sign),
                "factor": f32(op.factor),
                "x": ptr(op.x),
                "x_stride": i64(op.x.strides[0]),
                "other": ptr(op.other),
                "y": ptr(op.y),
                "y_stride": i64(op.y.strides[0]),
                "flipped": ptr(op.flipped),
            },
        )
        return Variant(
            name="pairs_plain", requires=[(op.type == "f32", "it is for f32")], steps=[step]
        )
