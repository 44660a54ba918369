"""A block for each range, with a choice of the faults that verify must find."""

from dataclasses import dataclass

from generator.expand import Family, Kernel, Knob, Step, Variant, f32, i32, i64, ptr

from ..operation import Segments as op


@dataclass(frozen=True)
class Plain(Family):
    fault: str

    def variant(self) -> Variant:
        name = f"segments_{self.fault}"
        tensors = (op.x, op.ends, op.start, op.totals, op.counts, op.calls)
        arguments = {
            **{each.name: ptr(each) for each in tensors},
            **{f"{each}_stride": i64(each.strides[0]) for each in (op.x, op.start, op.totals)},
            **{"rows": i32(op.rows), "columns": i32(op.columns), "seed": f32(op.seed)},
        }
        kernel = Kernel(name, "segments/plain/plain.cu", "sm_80", {"FAULT": self.fault})
        threads = Knob("threads", [32, 64])
        step = Step(kernel=kernel, grid=[op.groups], block=[threads], arguments=arguments)
        return Variant(name=name, tile={"columns": 32}, steps=[step])
