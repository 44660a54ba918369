"""Packed weights by mma.sync, on every chip from sm_80. mma.cu describes the block."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Family,
    Kernel,
    Step,
    Variant,
    Workspace,
    ceil_div,
    i32,
    i64,
    null,
    ptr,
    select,
)

from ...common.activation import ACTIVATION_CODES
from .blocks import MOST_PASSES, MOST_WARPS, PATCH_BYTES, WARP_STRIPS, Blocks
from .layout import HEADER_BYTES, STEP_TERMS, code_bytes
from .problem import Packed

MOST_SPLIT_ROWS = 512  # More would fill the GPU anyway, and need a large workspace.


@dataclass(frozen=True)
class PackedMma(Family):
    type: Literal["f16", "bf16"]
    weights: Literal["int4", "int8", "mxfp4"]
    rows: Literal[8, 16, 32, 64]  # Of x, in a block.

    def forward(self, layer: Packed) -> Variant:
        op, layout = layer.op, layer.op.layout
        blocks = Blocks(layer, self.weights, self.rows)
        parts, is_added_later = blocks.parts, blocks.is_added_later
        name = f"packed_mma_{self.weights}_{self.type}_{self.rows}"
        element = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, **ACTIVATION_CODES}
        context = element | {
            "FORMAT": f"weight_only::{self.weights}",
            "ROWS": self.rows,
            "STRIPS": WARP_STRIPS,
            "MOST_PASSES": min(self.rows // 2, MOST_PASSES),
            "BLOCKS": blocks.least_resident,
            "THREADS": 32 * MOST_WARPS,
        }
        patches = ceil_div(op.rows, 8) * layout.strips
        partials = Workspace("partials", select(is_added_later, parts * patches * PATCH_BYTES, 0))
        output: Arguments = {
            "y": ptr(op.y),
            "stride": i64(op.y.strides[0]),
            "epilogue": layer.epilogue(op.n),
        }
        product = Step(
            kernel=Kernel(
                name, "products/packed/mma.cu", "sm_80", context, later_targets=["sm_90"]
            ),
            grid=[blocks.row_tiles, blocks.column_tiles, parts],
            block=[32, blocks.team_warps, blocks.teams],
            cluster=[1, 1, blocks.cluster],
            shared_bytes=blocks.shared_bytes,
            dependent=1,
            arguments={
                "groups": layer.groups(),
                "x": layer.input(),
                "codes": ptr(op.packed, HEADER_BYTES),
                "records": ptr(op.packed, HEADER_BYTES + layout.strips * code_bytes(self.weights)),
                "step_bytes": i64(layout.step_bytes),
                "strips": i32(layout.strips),
                "steps": i32(layout.steps),
                "part_steps": i32(blocks.part_steps),
                "span_shift": i32(layout.span_shift),
                "team_threads": i32(32 * blocks.team_warps),
                "x_bytes": i32(blocks.x_bytes),
                "warp_bytes": i32(blocks.warp_bytes),
                "stage_bytes": i32(blocks.stage_bytes),
                "team_bytes": i32(blocks.team_bytes),
                "header": layer.header(),
                "output": output,
                "partials": ptr(select(is_added_later, partials, null)),
            },
        )
        addition = Step(
            kernel=Kernel(
                f"packed_add_{self.type}", "products/packed/add_parts.cu", "sm_80", element
            ),
            when=is_added_later,
            grid=[layout.strips // 4, ceil_div(op.rows, 8)],
            block=[128],
            arguments={
                "output": output,
                "partials": ptr(partials),
                "parts": i32(parts),
                "rows": i32(op.rows),
            },
        )
        return Variant(
            name=f"{layer.name}_{name}",
            tile=layer.tile("forward", self.rows, 64, STEP_TERMS),
            requires=[
                *layer.requires("forward", self.type, self.weights),
                (blocks.teams > 0, "a team must fit the block and its shared memory"),
                (~is_added_later | (not layer.is_grouped), "experts split k only in a cluster"),
                (blocks.column_tiles < 2**16, "there must be under 2^16 tiles of columns"),
                ((blocks.split == 1) | (op.rows <= MOST_SPLIT_ROWS), "only few rows split k"),
            ],
            cost=blocks.cost() | layer.arranging_cost(),
            steps=[layer.arranging_step(), product, addition],
        )
