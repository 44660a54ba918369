"""The variants of `linear` and `experts` that run on every chip from sm_80, at any alignment."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Family,
    Kernel,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    reject_unless,
    select,
    size_of,
    u32,
)
from generator.expand.members import Tensor

from ...common.activation import ACTIVATION_CODES
from ..layer.view import Layer
from ..mma.tiling import KINDS, Tiling

BAND_ROWS = 1024
# Estimates, not fitted.
STEP_NS, SLOWNESS_BY_ELEMENTS = 250, 4
STORES_PERCENT = 30  # Of a copy's rate, on an H100. No main loop hides them.


@dataclass(frozen=True)
class PortableProduct(Family):
    type: Literal["f16", "bf16"]
    tile: tuple[int, int, int]  # Columns of the output, its rows, and terms of the sum.
    warps: tuple[int, int]
    weights: Literal["plain", "e4m3_block"] = "plain"
    stages: int = 3

    def __post_init__(self) -> None:
        reject_unless(
            self.weights == "plain" or 128 % self.tile[2] == 0,
            "a step must lie in one block of scales",
        )

    @property
    def _shape_name(self) -> str:
        """The tile, and the warps and stages unless they are the usual ones."""
        usual = (4 if self.tile[0] >= 128 else 2, 2), 3 if self.weights == "plain" else 5
        tile, warps = ("x".join(map(str, numbers)) for numbers in (self.tile, self.warps))
        return tile if (self.warps, self.stages) == usual else f"{tile}_{warps}_s{self.stages}"

    def describe(self, layer: Layer, pass_: str) -> Variant:
        is_scaled = self.weights == "e4m3_block"
        places, tile_rows, depth = self.tile
        first, second, output, terms = _roles(layer, pass_)
        rows, columns = output.extents[-2:]
        tiling = Tiling(
            KINDS["f16" if is_scaled else self.type], self.tile, (*self.warps, 1), self.stages
        )

        sums_rows, groups = pass_ == "weight_gradient", layer.group_count
        column_jobs = define(
            "column_jobs", ceil_div(columns, select(layer.is_gated, places // 2, places))
        )
        row_tiles = ceil_div(rows, tile_rows)
        if sums_rows:
            row_tiles *= groups
        elif layer.is_grouped:
            # Each group, and the rows beyond the groups, may end in a tile that is not full.
            row_tiles = minimum(row_tiles + groups, rows)
        jobs = define("jobs", row_tiles * column_jobs)
        order = {"rows": i32(rows)} if sums_rows else {"terms": i32(terms)}
        tests = (x.is_aligned(16) & (x.extents[-1] % 8 == 0) for x in (first, second))
        is_aligned = define("are_aligned", all_of(*tests))

        suffix = f"{pass_}_{self.weights}_{self.type}_{self._shape_name}"
        context = {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda, "PASS": pass_, "TILING": tiling.cuda,
            "STORED": ELEMENT_TYPES["e4m3" if is_scaled else self.type].cuda,
            "ORDER": "GroupedTerms" if sums_rows else "GroupedRows", **ACTIVATION_CODES,
        }  # fmt: skip
        cutting = {
            "tile_rows": u32(tile_rows),
            "column_jobs": u32(column_jobs),
            "band": u32(BAND_ROWS // tile_rows),
        }
        step = Step(
            kernel=Kernel(f"layer_mma_{suffix}", "products/layer_mma/product.cu", "sm_80", context),
            grid=[jobs],
            block=[tiling.threads],
            shared_bytes=tiling.ring_bytes,
            arguments={
                "first": layer.gathered(first),
                "second": layer.gathered(second),
                "first_group_stride": i64(0 if sums_rows else layer.group_stride(first)),
                "is_aligned": i32(is_aligned),
                "scales": layer.scales(),
                "order": {"groups": layer.groups(), "cutting": cutting, **order},
                "output": ptr(output),
                "row_stride": i64(output.strides[-2]),
                "matrix_stride": i64(output.strides[0] if sums_rows else 0),
                "epilogue": layer.epilogue(columns),
            },
        )
        steps = ceil_div(terms, depth * groups if sums_rows else depth)
        # A small tile loads more for each product.
        work = jobs * steps * depth * (places * tile_rows + 64 * (places + tile_rows))
        memory = (first.elements + second.elements) * size_of(first.type) // device.bandwidth(65)
        time = maximum(work // device.mma_per_ns, steps * STEP_NS, memory)
        return Variant(
            name=f"{layer.name}_portable_{suffix}",
            tile=layer.tile(pass_, tile_rows, places, depth),
            requires=[
                *layer.requires(pass_, self.type, self.weights),
                (jobs < 2**30, "there must be under 2^30 tiles"),
            ],
            cost={
                "launch": 5000,
                "main_loop": time * select(is_aligned & (not is_scaled), 1, SLOWNESS_BY_ELEMENTS),
                "stores": 2 * output.elements // device.bandwidth(STORES_PERCENT),
            },
            steps=[step],
        )


def _roles(layer: Layer, pass_: str) -> tuple[Tensor, Tensor, Tensor, Value]:
    """The two factors, the output, and the terms of its sums."""
    op = layer.op
    if pass_ == "forward":
        return op.w, op.x, op.y, op.k
    if pass_ == "input_gradient":
        return op.w, op.dy, op.dx, op.n
    return op.x, op.dy, op.dw, op.rows
