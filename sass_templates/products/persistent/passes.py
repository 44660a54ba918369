"""The variants of `linear` and `experts` whose operands are in plain.cuh and scaled.cuh."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Arguments,
    Family,
    Kernel,
    Knob,
    Variant,
    i32,
    minimum,
    reject_unless,
    select,
    size_of,
    tensor_map,
)
from generator.expand.members import Tensor

from ..layer.view import Layer
from . import cost
from .launch import (
    TILE_WEIGHTS,
    Geometry,
    Launch,
    Requirement,
    addressable,
    byte_stride,
    matrix_map,
)

SCALED_ROW_PS = 3000


@dataclass(frozen=True)
class Passes(Family):
    type: Literal["f16", "bf16"]
    rows: int  # The most in a tile.
    weights: Literal["plain", "e4m3_block"] = "plain"
    blocks_per_sm: Literal[1, 2] = 1

    def __post_init__(self) -> None:
        reject_unless(
            self.blocks_per_sm == 1 or self.rows <= 32, "two blocks have registers for 32 rows"
        )
        reject_unless(
            not self.is_scaled or self.rows <= 192, "scaled sums have registers for 192 rows"
        )

    @property
    def is_scaled(self) -> bool:
        return self.weights == "e4m3_block"

    def forward(self, layer: Layer) -> Variant:
        op = layer.op
        launch = Launch(self._geometry(), layer, op.y, op.k)
        operands: Arguments = {"w": _weight_map(layer), "x": launch.input_rows(op.x)}
        if self.is_scaled:
            operands = {
                **operands,
                "weights": layer.weight_rows(op.n),
                "scales": layer.scales(),
                "shares_w_scale": i32((op.scale_rows > 1) & (op.gate != "concatenated")),
            }
        requires = [
            *addressable(op.x, op.w),
            (~layer.is_gated | (op.n % 8 == 0), "with a gate, n must be a multiple of 8"),
        ]
        kind = "ScaledForward" if self.is_scaled else "Forward"
        return self._variant("forward", kind, launch, operands, requires)

    def input_gradient(self, layer: Layer) -> Variant:
        op = layer.op
        launch = Launch(self._geometry(width_step=32), layer, op.dx, op.n)
        operands: Arguments = {"w_map": matrix_map(op.w, (64, 64)), "dy": launch.input_rows(op.dy)}
        requires = addressable(op.dy, op.w)
        return self._variant("input_gradient", "InputGradient", launch, operands, requires)

    def weight_gradient(self, layer: Layer) -> Variant:
        op = layer.op
        reject_unless(self.rows >= 64, "dy is loaded in panels of 64 columns")
        launch = Launch(self._geometry(width_step=64), layer, op.dw, op.rows)
        operands: Arguments = {
            "x_map": _clipping_map(op.x),
            "dy_map": _clipping_map(op.dy),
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
            width_step=min(width_step, self.rows),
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
        context = launch.geometry.context()
        context |= {"OPERANDS": kind, "ORDER": launch.order_type, "IS_SCALED": self.is_scaled}
        kernel = Kernel(f"persistent_{suffix}", "products/persistent/product.cu", "sm_90a", context)
        return Variant(
            name=f"{layer.name}_hopper_{suffix}",
            tile=layer.tile(pass_, self.rows, TILE_WEIGHTS, launch.geometry.depth),
            requires=[
                *layer.requires(pass_, self.type, self.weights),
                *requires,
                *launch.requires(),
            ],
            cost=cost.cost(launch, row_ps=SCALED_ROW_PS if self.is_scaled else cost.ROW_PS),
            steps=[launch.step(kernel, operands)],
        )


def _weight_map(layer: Layer) -> Arguments:
    """A WeightMap. With a gate, its box takes 8 rows of each half in turn."""
    op, is_gated = layer.op, layer.is_gated
    row = byte_stride(op.w, -2)
    column = select(op.gate == "interleaved", 2 * row, row)
    half = select(op.gate == "concatenated", op.n * row, row)
    rows_at_once = select(is_gated, 8, TILE_WEIGHTS)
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
            strides=[column, half, select(is_gated, 8 * column, row), byte_stride(op.w, 0)],
            box=[128 // size_of(op.w.type), rows_at_once, is_gated + 1, select(is_gated, 8, 1), 1],
            swizzle=128,
            l2_promotion=Knob("promotion", [128, 256]),
        ),
        "row_step": i32(select(is_gated, 0, TILE_WEIGHTS)),
        "eights_step": i32(select(is_gated, 8, 0)),
    }


def _clipping_map(tensor: Tensor) -> Argument:
    """For WeightGradient, which explains it."""
    rows, columns = tensor.extents
    return tensor_map(
        tensor,
        element=tensor.type,
        extents=[columns, minimum(rows, 64), rows],
        strides=[byte_stride(tensor, 0)] * 2,
        box=[64, 64, 1],
        swizzle=128,
    )
