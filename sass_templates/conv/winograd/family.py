"""fp32 convolution by Winograd's minimal filtering, around a batch of matrix products."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Value, Variant, conv, maximum, minimum, reject_unless

from ...common.nested_gemm import nested
from ...products.ffma.product import FfmaProduct
from ...products.wgmma.product import PersistentProduct
from ..shared.axes import IS_FLAT, LATER_PADS
from ..transforms.algorithm import POINTS, Algorithm
from ..transforms.tensors import TAPS_H, TAPS_W
from .passes import CHANNELS_LAST, data_pass, filter_pass

_LAYOUTS: dict[str, Literal["nn", "nt", "tn"]] = {
    "data": "nn",
    "filter": "tn",
    "filter_planar": "nt",
}


@dataclass(frozen=True)
class ConvWinograd(Family):
    # F(m x m, r x r): the side of a tile of outputs, and of the filter.
    algorithm: tuple[int, int]
    computes: Literal["data", "filter", "filter_planar"]
    # The rest are the product's fields.
    tile: tuple[int, int, int]
    thread_tile: tuple[int, int] = (8, 8)
    slices: int = 1
    stages: int = 3
    type: Literal["f32", "f32_split"] = "f32"

    def variant(self) -> Variant:
        algorithm = Algorithm(*self.algorithm)
        m, r = self.algorithm
        reject_unless(
            min(m, r) >= 2 and algorithm.size in POINTS,
            f"m and r must be at least 2, and m + r - 1 one of {sorted(POINTS)}",
        )
        is_split = self.type == "f32_split"
        work = data_pass(algorithm, is_split) if self.computes == "data" else filter_pass(algorithm)
        product = nested(self._product(), type_compute=self.type, **work.product)
        shape = "x".join(map(str, self.tile))
        return Variant(
            name=f"conv_winograd_{self.type}_f{m}x{r}_{self.computes}_{shape}",
            operation="conv",
            supports=[conv.asymmetric_padding],
            # The product's edges are verified with GEMM. These are the transforms'.
            tile=(4 * m * m, 16, 16),
            error_growth=work.error_growth,
            requires=[
                *self._modes(),
                *_geometry(r),
                *(test for planes in work.planes for test in planes.requires()),
                *product.requires,
            ],
            cost={**product.cost, **work.cost},
            steps=[*work.before, *product.steps, work.after],
        )

    def _product(self) -> Variant:
        if self.type == "f32":
            layout = _LAYOUTS[self.computes]
            return FfmaProduct(
                layout, self.tile, self.thread_tile, self.slices, self.stages
            ).variant()
        variant = PersistentProduct("f32_split", self.tile[:2]).variant()
        reject_unless(variant.tile == self.tile, f"the tile must be {variant.tile}")
        return variant

    def _modes(self) -> list[tuple[Value, str]]:
        tests: list[tuple[Value, str]] = [(conv.type == "f32", "the type must be f32")]
        if self.type == "f32_split":
            tests.append((conv.type_compute != "f32", "the arithmetic must be f32_split or tf32"))
        if self.computes == "data":
            tests.append((conv.pass_ != "filter_gradient", "the pass must not be filter_gradient"))
        else:
            tests.append((conv.pass_ == "filter_gradient", "the pass must be filter_gradient"))
        if self.computes == "filter_planar":
            tests.append((~CHANNELS_LAST, "the layout must be channels_first or batch_last"))
        elif self.computes == "filter" or self.type == "f32_split":
            tests.append((CHANNELS_LAST, "the layout must be channels_last"))
        return tests


def _geometry(r: int) -> list[tuple[Value, str]]:
    most_taps = maximum(TAPS_H, TAPS_W)
    return [
        (
            (most_taps <= r) & (most_taps >= r - 1) & (minimum(TAPS_H, TAPS_W) > 1),
            f"over the stride, the filter's longer side must be {r - 1} or {r}, and neither 1",
        ),
        (IS_FLAT, "it is for 2-D problems"),
        (conv.groups == 1, "it takes no groups"),
        ((conv.dilation_h == 1) & (conv.dilation_w == 1), "it takes no dilation"),
        (
            maximum(conv.h, conv.w, conv.pad_h, conv.pad_w, *LATER_PADS) < 2**26,
            "the image and the padding must be under 2^26 on a side",
        ),
    ]
