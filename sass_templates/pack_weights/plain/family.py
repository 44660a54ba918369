"""The one packer. It runs once for a model, so it is written to be plain rather than fast."""

from dataclasses import dataclass

from generator.expand import Family, Kernel, Step, Value, Variant, ceil_div, i32, i64, ptr
from generator.expand.arguments import Argument
from generator.expand.members import Tensor

from ...products.packed.layout import STRIP_ROWS
from ..operation import PackWeights as op

THREADS = 256


def _matrices(tensor: Tensor) -> dict[str, Argument]:
    outer, inner, _ = tensor.strides
    return {"data": ptr(tensor), "stride_0": i64(outer), "stride_1": i64(inner)}


def _step(launch: int, threads: Value, when: Value = 1) -> Step:
    types = {"is_f32": i32(op.source_type == "f32"), "is_bf16": i32(op.source_type == "bf16")}
    return Step(
        kernel=Kernel("pack_weights", "pack_weights/plain/pack.cu", "sm_80"),
        when=when,
        grid=[ceil_div(threads, THREADS), op.experts],
        block=[THREADS],
        arguments={
            "from": {
                **{x.name: {**_matrices(x), **types} for x in (op.w, op.scales)},
                **{x.name: _matrices(x) for x in (op.codes, op.zeros, op.blocks, op.exponents)},
                "g_idx": ptr(op.g_idx),
                "source": i32(op.source),
                "asymmetric": i32(op.asymmetric),
                "has_zeros": i32(op.zeros.is_used),
            },
            "layout": op.layout.argument(),
            "to": ptr(op.packed),
            "launch": i32(launch),
        },
    )


@dataclass(frozen=True)
class Plain(Family):
    def variant(self) -> Variant:
        layout = op.layout
        return Variant(
            name="pack_weights_plain",
            requires=[(op.packed.alignment >= 16, "packed must be aligned to 16 bytes")],
            steps=[
                _step(0, 32 * layout.strips * STRIP_ROWS * op.groups),
                _step(1, 32 * op.groups, when=layout.reordered),
                _step(2, layout.steps * layout.step_bytes // 4),
            ],
        )
