"""The variants of `linear` and `experts` whose operands are in plain.cuh and scaled.cuh."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Arguments,
    Family,
    Kernel,
    Value,
    Variant,
    ceil_div,
    i32,
    maximum,
    minimum,
    reject_unless,
    select,
    size_of,
    tensor_map,
)

from ..layer.view import Layer
from . import cost
from .dense import DenseLaunch
from .inputs import GatheringLayer, Matrix, addressable
from .launch import TILE_WEIGHTS, Geometry, Launch, Requirement


@dataclass(frozen=True)
class Passes(Family):
    type: Literal["f16", "bf16"]
    rows: int  # The most in a tile.
    weights: Literal["plain", "e4m3_block"] = "plain"
    blocks_per_sm: Literal[1, 2] = 1
    upright: bool = False  # For many rows with scales: see upright.cuh.

    def __post_init__(self) -> None:
        reject_unless(
            self.blocks_per_sm == 1 or self.rows <= 32, "two blocks have registers for 32 rows"
        )
        if self.upright:
            reject_unless(
                self.is_scaled and self.rows in (128, 256),
                "an upright tile has scales, and 128 or 256 rows",
            )
        else:
            reject_unless(
                not self.is_scaled or self.rows <= 128, "scaled sums have registers for 128 rows"
            )

    @property
    def is_scaled(self) -> bool:
        return self.weights == "e4m3_block"

    def forward(self, layer: Layer) -> Variant:
        op, x = layer.op, Matrix.of(layer.op.x)
        if layer.is_grouped:
            layer = GatheringLayer(layer)
            x = layer.x
        launch = (Launch if layer.is_grouped else DenseLaunch)(self._geometry(), layer, op.y, op.k)
        operands: Arguments = {"w": weight_map(layer), "x": launch.input_rows(op.x, x)}
        if self.is_scaled:
            operands = {
                **operands,
                "weights": layer.weight_rows(op.n),
                "scales": layer.scales(),
            }
        requires = [
            *addressable(op.x, op.w),
            (~layer.is_gated | (op.n % 8 == 0), "with a gate, n must be a multiple of 8"),
        ]
        if self.upright:
            is_whole = (op.scale_rows > 1) & ((op.gate != "concatenated") | (op.n % 64 == 0))
            requires.append((is_whole, "each half of a tile's weights must have one scale"))
        kind = "ScaledForward" if self.is_scaled else "Forward"
        return self._variant("forward", kind, launch, operands, requires)

    def input_gradient(self, layer: Layer) -> Variant:
        op = layer.op
        launch = Launch(self._geometry(width_step=32), layer, op.dx, op.n)
        operands: Arguments = {
            "w_map": Matrix.of(op.w).map((64, 64)),
            "dy": launch.input_rows(op.dy, Matrix.of(op.dy)),
        }
        requires = addressable(op.dy, op.w)
        return self._variant("input_gradient", "InputGradient", launch, operands, requires)

    def weight_gradient(self, layer: Layer) -> Variant:
        op, layer = layer.op, GatheringLayer(layer)
        reject_unless(self.rows >= 64, "dy is loaded in panels of 64 columns")
        launch = Launch(self._geometry(width_step=64), layer, op.dw, op.rows)
        operands: Arguments = {
            "x_map": _clipping_map(layer.x),
            "dy_map": _clipping_map(Matrix.of(op.dy)),
            "x": layer.gathered(op.x),
        }
        requires = addressable(op.x, op.dy)
        return self._variant("weight_gradient", "WeightGradient", launch, operands, requires)

    def _geometry(self, width_step: int = 16) -> Geometry:
        row_bytes = 128 + 4 * self.is_scaled
        return Geometry(
            type=self.type,
            rows=self.rows,
            depth=128 if self.is_scaled else 64,
            stage_bytes=(TILE_WEIGHTS + self.rows) * row_bytes,
            width_step=min(64 if self.upright else width_step, self.rows),
            is_upright=self.upright,
            blocks_per_sm=self.blocks_per_sm,
            holds_output=not self.is_scaled,
        )

    def _variant(
        self,
        pass_: str,
        kind: str,
        launch: Launch,
        operands: Arguments,
        requires: list[Requirement],
    ) -> Variant:
        layer = launch.layer
        suffix = "_".join([pass_, self.weights, self.type, str(self.rows)]) + "_x2" * (
            self.blocks_per_sm == 2
        )
        suffix += "_upright" * self.upright
        context = launch.geometry.context()
        context |= {
            "IS_UPRIGHT": self.upright,
            "CONSUMER": "UprightConsumer" if self.upright else f"TransposingConsumer<{kind}>",
        }
        context |= {"OPERANDS": kind, "ORDER": launch.order_type, "IS_SCALED": self.is_scaled}
        name = f"{layer.name}_hopper_{suffix}"
        kernel = Kernel(name, "products/persistent/product.cu", "sm_90a", context)
        steps, terms = (
            [launch.step(kernel, operands)],
            cost.cost(launch, least_step_ns=self._least_step_ns(launch)),
        )
        if isinstance(layer, GatheringLayer):
            steps.insert(0, layer.copying_step())
            terms["copy"] = layer.copying_ns()
        return Variant(
            name=name,
            tile=layer.tile(pass_, self.rows, TILE_WEIGHTS, launch.geometry.depth),
            requires=[
                *layer.requires(pass_, self.type, self.weights),
                *requires,
                *launch.requires(),
            ],
            cost=terms,
            steps=steps,
        )

    def _least_step_ns(self, launch: Launch) -> Value:
        """Where something other than the tensor cores is the limit. Fitted on an H100."""
        if self.upright:
            return maximum(80 + 150 * ceil_div(launch.usual_height, 64), 315)
        return 100 + 4 * launch.usual_height if self.is_scaled else 220


def weight_map(layer: Layer, places: int = TILE_WEIGHTS) -> Arguments:
    """A WeightMap. With a gate, its box takes 8 rows of each half in turn."""
    op, is_gated = layer.op, layer.is_gated
    row = Matrix.of(op.w).byte_stride(-2)
    column = select(op.gate == "interleaved", 2 * row, row)
    half = select(op.gate == "concatenated", op.n * row, row)
    rows_at_once, eights = select(is_gated, 8, places), select(is_gated, places // 16, 1)
    return {
        "map": tensor_map(
            op.w,
            element=op.w.type,
            extents=[
                op.k,
                select(is_gated, 8, op.n),
                is_gated + 1,
                select(is_gated, op.n // 8, 1),
                layer.group_count,
            ],
            strides=[
                column,
                half,
                select(is_gated, 8 * column, row),
                Matrix.of(op.w).byte_stride(0),
            ],
            box=[128 // size_of(op.w.type), rows_at_once, is_gated + 1, eights, 1],
            swizzle=128,
            # On an H100 this gains 3% when experts stream their weights, and slows a short kernel.
            l2_promotion=256 if layer.is_grouped else 128,
        ),
        "row_step": i32(select(is_gated, 0, places)),
        "eights_step": i32(select(is_gated, places // 16, 0)),
    }


def _clipping_map(matrix: Matrix) -> Argument:
    """A tensor map that zero-fills past the end of a group's rows. WeightGradient says how."""
    rows, columns = matrix.extents
    return tensor_map(
        matrix.pointer,
        element=matrix.type,
        extents=[columns, minimum(rows, 64), rows],
        strides=[matrix.byte_stride(0)] * 2,
        box=[64, 64, 1],
        swizzle=128,
    )
