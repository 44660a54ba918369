"""The catch-all: any convolution, by a GEMM that gathers elements, on sm_80 and later."""

from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    Family,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    conv,
    define,
    i64,
    maximum,
    minimum,
    ptr,
    round_up,
    u32,
    u64,
)
from generator.expand.expression import expression

from ...common.portable import CODES
from ...products.mma.product import MmaProduct
from ...products.mma.staging import MMA_K_BYTES, THREADS
from ..shared.axes import WINDOWS, Axis, Digit, Pass
from ..shared.partial_sums import PartialSums
from . import products

TILE = 64
FFMA_THREADS = 256
# Estimates, for one step of a tile: an SM's time when it is busy, and a lone block's.
_FFMA_STEP_NS, _MMA_STEP_NS, _STEP_LATENCY_NS = 650, 450, 1000

_PRODUCTS = {
    "forward": products.FORWARD,
    "input_gradient": products.INPUT_GRADIENT,
    "filter_gradient": products.FILTER_GRADIENT,
}


@dataclass(frozen=True)
class ConvPortable(Family):
    # "any" widens to f32 and multiplies by FFMA. The others use mma.sync.
    type: Literal["any", "f16", "bf16", "tf32"]
    computes: Pass

    @property
    def tile_k(self) -> int:
        return 32 if self.type in ("f16", "bf16") else 16

    @property
    def mma(self) -> MmaProduct | None:
        """The product whose stages and main loop are used."""
        if self.type == "any":
            return None
        return MmaProduct(self.type, "nt", (TILE, TILE, self.tile_k), stages=2)

    def variant(self) -> Variant:
        product = _PRODUCTS[self.computes]
        rows, depth = _axis("row", product.rows), _axis("depth", product.depth)
        row_count, depth_count = define("rows", rows.count), define("depth", depth.count)
        tiles_m, tiles_n = ceil_div(row_count, TILE), ceil_div(product.columns, TILE)
        tiles = define("tiles", tiles_m * tiles_n * conv.groups)
        parts = Expr("1")
        if self.computes == "filter_gradient":
            # How many blocks for each SM the sum is split to make; 0 needs no workspace.
            wanted = Knob("blocks_per_sm", [4, 0]) * conv.sm_count // tiles
            parts = define("parts", maximum(minimum(wanted, depth_count // 256), 1))
        part_depth = define("part_depth", round_up(ceil_div(depth_count, parts), self.tile_k))
        partial_sums = PartialSums(parts)

        threads = THREADS if self.mma else FFMA_THREADS
        context = {
            "family": self.mma, "tile": TILE, "tile_k": self.tile_k, "threads": threads,
            "rows": rows.operands(), "depth": depth.operands(), "codes": CODES,
            "mma_k_bytes": MMA_K_BYTES,
        }  # fmt: skip
        shape = f"{TILE}x{TILE}x{self.tile_k}"
        name = f"conv_portable_{self.type}_{shape}"
        main = Step(
            kernel=Kernel(name, "conv/portable/conv.ptx.j2", "sm_80", context),
            grid=[
                minimum(tiles_m, 2**31 - 1),
                minimum(tiles_n, 65535),
                minimum(conv.groups * parts, 65535),
            ],
            block=[threads],
            arguments={
                **_operand_arguments(product),
                **rows.arguments(),
                **depth.arguments(),
                **partial_sums.arguments(),
                "m": u64(row_count),
                "outputs": u64(conv.groups * parts),
                "part_depth": u64(part_depth),
            },
        )
        waves = ceil_div(tiles * parts, conv.sm_count)
        step_ns = maximum(waves * (_MMA_STEP_NS if self.mma else _FFMA_STEP_NS), _STEP_LATENCY_NS)
        return Variant(
            name=f"conv_portable_{self.type}_{self.computes}_{shape}",
            operation="conv",
            tile=(TILE, TILE, self.tile_k),
            requires=self._requires(product),
            cost={
                "launch": 5000,
                "main_loop": part_depth // self.tile_k * step_ns,
                "epilogue": waves * 1500,
                "reduce": partial_sums.cost_ns(),
            },
            steps=[main, partial_sums.step()] if self.computes == "filter_gradient" else [main],
        )

    def _requires(self, product: products.Product) -> list[tuple[Value, str]]:
        requires: list[tuple[Value, str]] = [
            (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
            (
                all_of(*(x.size + 2 * x.pad < 2**31 for x in WINDOWS)),
                "each extent of the padded input must be below 2^31",
            ),
        ]
        if self.type == "tf32":
            requires.append((conv.type_compute == "tf32", "the arithmetic must be tf32"))
        elif self.type != "any":
            requires.append((conv.type == self.type, f"the type must be {self.type}"))
        if product.is_transposed:
            phases = conv.stride_d * conv.stride_h * conv.stride_w
            requires.append((phases <= 2**32, "the product of the strides must be at most 2^32"))
        return requires


def _axis(name: str, digits: list[Digit]) -> Axis:
    """With the same arguments for pixels as for taps, so that the passes share a kernel."""
    first, last = (replace(x, n=expression(x.n), c=expression(x.c)) for x in digits[::3])
    return Axis(name, [first, *digits[1:3], last])


def _operand_arguments(product: products.Product) -> dict[str, Argument]:
    strides = ("b_column", "result_column", "a_group", "b_group", "result_group")
    flags = ("a_runs_along_depth", "b_runs_along_depth", "result_runs_along_rows", "is_transposed")
    return {
        **product.a.arguments(product.origin),
        "b": ptr(product.b),
        "type": u32(conv.type),
        "n": u64(product.columns),
        **{name: i64(getattr(product, name)) for name in strides},
        **{name: u32(getattr(product, name)) for name in flags},
        **{f"divisor_{x.name}": u32(x.stride) for x in WINDOWS},
    }
