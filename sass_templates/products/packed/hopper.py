"""Packed weights in Hopper's main loop."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Family,
    Kernel,
    Value,
    Variant,
    i32,
    maximum,
    minimum,
    round_up,
    tensor_map,
)

from ...common.divisor import divisor
from ..persistent import cost
from ..persistent.dense import DenseLaunch
from ..persistent.launch import TILE_WEIGHTS, Geometry, Launch
from .layout import HEADER_BYTES, STEP_TERMS, STRIP_ROWS, code_bytes, record_bytes
from .problem import Packed

STRIPS = TILE_WEIGHTS // STRIP_ROWS
# For 128 terms of a tile, on an H100.
CONVERSION_NS = {"int4": 320, "int8": 450, "mxfp4": 430}
ROW_PS = 4650


@dataclass(frozen=True)
class PackedHopper(Family):
    type: Literal["f16", "bf16"]
    weights: Literal["int4", "int8", "mxfp4"]
    rows: Literal[32, 64, 128, 192, 256]  # The most in a tile.

    def forward(self, layer: Packed, cuts_last_wave: bool = False) -> Variant:
        op, codes = layer.op, code_bytes(self.weights)
        depth = STEP_TERMS if self.rows <= 128 else 64
        strip_bytes = codes * depth // STEP_TERMS + 4 * record_bytes(self.weights)
        geometry = Geometry(
            type=self.type,
            rows=self.rows,
            depth=depth,
            stage_bytes=2 * depth * self.rows + STRIPS * strip_bytes,
            width_step=self.rows if self.rows <= 128 else 64,
            holds_output=False,
        )
        launch = (
            Launch(geometry, layer, op.y, op.k)
            if layer.is_grouped
            else DenseLaunch(geometry, layer, op.y, op.k, cuts_last_wave)
        )
        records = op.layout.strip_record_bytes
        operands: Arguments = {
            "codes_map": _tiles_map(layer, 0, codes, codes // 2),
            "records_map": _tiles_map(layer, op.layout.strips * codes, records, records),
            "steps": i32(op.layout.steps),
            "span_shift": i32(op.layout.span_shift),
            "header": layer.header(),
            "x": {
                "map": tensor_map(
                    layer.x,
                    element=op.type,
                    extents=[op.k, op.rows, 1],
                    strides=[2 * layer.x_stride, 16],
                    box=[64, launch.box_rows, 1],
                    swizzle=128,
                    when=~layer.is_gathered,
                ),
                "box_rows": divisor(launch.box_rows),
                "matrix": layer.input(),
            },
        }
        name = f"{layer.name}_packed_hopper_{self.weights}_{self.type}_{self.rows}"
        context = geometry.context() | {"FORMAT": f"weight_only::{self.weights}", "DEPTH": depth}
        context["ORDER"] = launch.order_type
        kernel = Kernel(name, "products/packed/hopper.cu", "sm_90a", context)
        return Variant(
            name=kernel.name + "_cut" * cuts_last_wave,
            tile=layer.tile("forward", self.rows, TILE_WEIGHTS, depth),
            requires=[*layer.requires("forward", self.type, self.weights), *launch.requires()],
            cost=self._cost(launch) | layer.arranging_cost(),
            steps=[layer.arranging_step(), launch.step(kernel, operands)],
        )

    def _cost(self, launch: Launch) -> dict[str, Value]:
        """The tensor cores hide the conversion only when a tile is tall."""
        depth, height = launch.geometry.depth, launch.usual_height
        width = minimum(round_up(height, launch.geometry.width_step), self.rows)
        # For 128 terms. Short stages cost the conversion more, and long ones the products.
        converting = CONVERSION_NS[self.weights] + 2 * width + 100 * (depth < STEP_TERMS)
        multiplying = ROW_PS * width // 1000 + 80 * (depth == STEP_TERMS)
        step = maximum(converting, multiplying) * depth // STEP_TERMS
        row_bytes = code_bytes(self.weights) * depth // STEP_TERMS // STRIP_ROWS
        return cost.cost(launch, row_bytes, least_step_ns=step) | {"pipeline": 200}


def _tiles_map(
    layer: Packed, start: Expr | int, tile_bytes: Expr | int, box_bytes: Expr | int
) -> Argument:
    """Of the codes or the records, which `start` so far into a step. A box has 8 strips."""
    layout = layer.op.layout
    return tensor_map(
        layer.op.packed,
        offset=HEADER_BYTES + start,
        element="i32",
        extents=[tile_bytes // 4, layout.strips, layout.steps * layout.experts],
        strides=[tile_bytes, layout.step_bytes],
        box=[box_bytes // 4, STRIPS, 1],
    )
