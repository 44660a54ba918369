"""Packed weights by mma.sync, on every chip from sm_80. mma.cu describes the block."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Family,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    null,
    ptr,
    select,
)

from ...common.activation import ACTIVATION_CODES
from .layout import HEADER_BYTES, STEP_TERMS, STRIP_ROWS
from .problem import Packed

STRIPS, STAGES = 2, 2  # Of a warp, and of a team. On an H100, more of either gained nothing.
ROW_BYTES = 2 * STEP_TERMS + 16
PATCH_BYTES = 512  # The sums of a strip by 8 rows.
MOST_SPLIT_ROWS = 512
# For one SM, fitted on an H100.
CONVERSION_CYCLES = {"int4": 92, "int8": 130, "mxfp4": 130}  # Of a tile.
L2_BYTES_PER_CYCLE = 18
LAUNCH_NS, ADDITION_NS, ROUND_NS = 3200, 2200, 600


class Block:
    """How a problem is dealt to blocks, teams and warps."""

    def __init__(self, layer: Packed, tokens: int) -> None:
        self.layer, self.tokens, layout = layer, tokens, layer.op.layout
        self.most_warps = 16 if tokens <= 16 else 8
        self.team_warps = Knob("team_warps", [1, 2, 4, 8])
        self.warps = Knob("warps", [8, 16]) if self.most_warps > 8 else Expr("8")
        self.split = Expr("1") if layer.is_grouped else Knob("split", [1, 2, 4])
        self.part_steps = define("part_steps", ceil_div(layout.steps, self.split))
        self.parts = define("parts", ceil_div(layout.steps, self.part_steps))
        self.strips = self.team_warps * STRIPS
        self.column_tiles = ceil_div(layout.strips, self.strips)
        self.x_bytes = minimum(layer.op.rows, tokens) * ROW_BYTES
        self.tile_bytes = define("tile_bytes", layout.tile_bytes)
        self.stage_bytes = define("stage_bytes", self.x_bytes + self.strips * self.tile_bytes)
        sums = self.strips * (tokens // 8 * PATCH_BYTES)
        self.team_bytes = define("team_bytes", maximum(STAGES * self.stage_bytes, sums))
        fitting = device.max_shared_bytes // self.team_bytes
        self.teams = define(
            "teams", minimum(self.warps // self.team_warps, self.part_steps, fitting)
        )

    @property
    def row_tiles(self) -> Expr:
        """With experts it is a bound: each may end in a short tile, as may the rows after them."""
        rows: Expr = self.layer.op.rows
        if not self.layer.is_grouped:
            return ceil_div(rows, self.tokens)
        groups = minimum(self.layer.op.experts + 1, rows)
        return groups + (rows - groups) // self.tokens

    def cost(self, weights: str) -> dict[str, Value]:
        op, layout = self.layer.op, self.layer.op.layout
        matrices = minimum(self.layer.group_count, op.rows)
        row_tiles = maximum(ceil_div(op.rows, self.tokens) + (matrices - 1) // 2, matrices)
        blocks = define(
            "sm_blocks", ceil_div(row_tiles * self.column_tiles * self.parts, device.sm_count)
        )
        by_memory = device.shared_bytes_per_sm // (self.teams * self.team_bytes + 1024)
        resident = minimum(by_memory, 20 // (self.teams * self.team_warps))
        rounds = ceil_div(self.part_steps, self.teams)
        products = STRIP_ROWS * STEP_TERMS * self.tokens // device.mma_per_cycle
        x_bytes = minimum(ceil_div(op.rows, row_tiles), self.tokens) * ROW_BYTES
        loading = (x_bytes + self.strips * self.tile_bytes) // L2_BYTES_PER_CYCLE
        cycles = maximum(self.strips * (CONVERSION_CYCLES[weights] + products), loading)
        busy = blocks * rounds * self.teams * cycles * 1000 // device.clock_mhz
        waiting = ceil_div(blocks, maximum(resident, 1)) * (rounds + 1) * ROUND_NS
        main_loop = define("main_loop_ns", maximum(busy, waiting) + minimum(busy, waiting) // 8)
        memory = matrices * layout.steps * layout.strips * self.tile_bytes // device.bandwidth(95)
        return {
            "launch": LAUNCH_NS,
            "main_loop": main_loop,
            "memory": maximum(memory - main_loop * 7 // 8, 0),
            "addition": select(self.parts > 1, ADDITION_NS, 0),
        }


@dataclass(frozen=True)
class PackedMma(Family):
    type: Literal["f16", "bf16"]
    weights: Literal["int4", "int8", "mxfp4"]
    rows: Literal[8, 16, 32, 64]  # Of x, in a block.

    def forward(self, layer: Packed) -> Variant:
        op, layout = layer.op, layer.op.layout
        block = Block(layer, self.rows)
        parts = block.parts
        name = f"packed_mma_{self.weights}_{self.type}_{self.rows}"
        element = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, **ACTIVATION_CODES}
        context = element | {
            "FORMAT": f"weight_only::{self.weights}", "TOKENS": self.rows, "STRIPS": STRIPS,
            "STAGES": STAGES, "THREADS": 32 * block.most_warps,
        }  # fmt: skip
        patches = ceil_div(op.rows, 8) * layout.strips
        partials = Workspace("partials", select(parts > 1, parts * patches * PATCH_BYTES, 0))
        output: Arguments = {
            "y": ptr(op.y),
            "stride": i64(op.y.strides[0]),
            "epilogue": layer.epilogue(op.n),
        }
        product = Step(
            kernel=Kernel(name, "products/packed/mma.cu", "sm_80", context),
            grid=[block.row_tiles, block.column_tiles, parts],
            block=[32, block.team_warps, block.teams],
            shared_bytes=block.teams * block.team_bytes,
            arguments={
                "groups": layer.groups(),
                "x": layer.input(),
                "tiles": ptr(op.packed, HEADER_BYTES),
                "step_bytes": i64(layout.strips * block.tile_bytes),
                "strips": i32(layout.strips),
                "steps": i32(layout.steps),
                "part_steps": i32(block.part_steps),
                "tile_bytes": i32(block.tile_bytes),
                "span_shift": i32(layout.span_shift),
                "stage_bytes": i32(block.stage_bytes),
                "x_bytes": i32(block.x_bytes),
                "header": layer.header(),
                "output": output,
                "partials": ptr(select(parts > 1, partials, null)),
            },
        )
        addition = Step(
            kernel=Kernel(
                f"packed_add_{self.type}", "products/packed/add_parts.cu", "sm_80", element
            ),
            when=parts > 1,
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
                (block.teams > 0, "a team's stages must fit shared memory"),
                (block.column_tiles < 2**16, "there must be under 2^16 tiles of columns"),
                ((block.split == 1) | (op.rows <= MOST_SPLIT_ROWS), "only few rows split k"),
            ],
            cost=block.cost(self.weights) | layer.arranging_cost(),
            steps=[layer.arranging_step(), product, addition],
        )
