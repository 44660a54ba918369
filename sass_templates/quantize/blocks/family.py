"""Quantizes in one pass over memory, with a block of threads for 128 rows and columns."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Family,
    Kernel,
    Step,
    Value,
    Variant,
    ceil_div,
    device,
    i32,
    i64,
    ptr,
    select,
)

from ...common.divisor import divisor
from ...products.layer.fields import SCALE_BLOCK
from ..operation import Quantize as op


def _matrices(data: Value, matrix_stride: Value, row_stride: Value) -> Arguments:
    return {"data": ptr(data), "matrix_stride": i64(matrix_stride), "row_stride": i64(row_stride)}


@dataclass(frozen=True)
class Blocks(Family):
    type: Literal["f16", "bf16", "f32"]
    aligned: bool

    def variant(self) -> Variant:
        name = f"quantize_{self.type}_{'aligned' if self.aligned else 'any'}"
        element = ELEMENT_TYPES[self.type]
        context = {"ELEMENT": element.cuda, "IS_ALIGNED": self.aligned}
        # sm_89 rounds to e4m3 in one instruction, and sm_90 has dependent launches too.
        later = ["sm_89", "sm_90"] if self.aligned else []
        squares = ceil_div(op.rows, SCALE_BLOCK) * op.k_blocks
        step = Step(
            kernel=Kernel(
                name, "quantize/blocks/quantize.cu", "sm_80", context, later_targets=later
            ),
            grid=[squares, op.matrices],
            block=[256],
            dependent=int(self.aligned),
            arguments={
                "x": _matrices(op.x, *op.x.strides[:2]),
                "y": _matrices(op.y, *op.y.strides[:2]),
                "scales": _matrices(
                    select(op.is_weights, op.w_scales, op.x_scales),
                    op.w_scales.strides[0],
                    select(op.is_weights, op.w_scales.strides[1], 1),
                ),
                "scales_block_stride": i64(select(op.is_weights, 1, op.x_scales.strides[0])),
                "k_blocks": divisor(op.k_blocks),
                "rows": i32(op.rows),
                "k": i32(op.k),
                "shares_scale": i32(op.is_weights & (op.scale_rows > 1)),
            },
        )
        requires = [
            (op.type == self.type, f"the type must be {self.type}"),
            (squares < 2**31, "a matrix must have under 2^31 squares of 128"),
        ]
        if self.aligned:
            is_aligned = op.x.is_aligned(16) & op.y.is_aligned(16) & (op.k % 16 == 0)
            requires.append((is_aligned, "each row of x and y must start and end on 16 bytes"))
        slowness = 1 if self.aligned else 3
        memory = op.x.elements * (element.bits // 8 + 1) * slowness // device.bytes_per_ns
        return Variant(
            name=name,
            tile={"rows": SCALE_BLOCK, "k": SCALE_BLOCK},
            requires=requires,
            cost={"launch": 1500 if self.aligned else 2500, "memory": memory},
            steps=[step],
        )
