"""The fields of a family that runs on the wgmma kernels, and how its passes become variants."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from generator.expand import Family, Value, Variant, ceil_div, conv, minimum, reject_unless

from ...products.hopper.tiling import Tiling
from ..shared.axes import WINDOWS, Pass, product
from ..shared.work import Work
from .kernels import PersistentWindows, SplitPixels, SplitWindows
from .products import Windows

# In a shorter sum, FFMA rounds less than f32_split does.
LEAST_SPLIT_TERMS = 128


@dataclass(frozen=True)
class OnTensorCores(Family):
    type: Literal["f16", "bf16", "tf32", "f32_split"]
    computes: Pass
    tile: tuple[int, int]
    # Chooses gemm_wgmma_split's kernel, with one tile a block, over gemm_wgmma's persistent one.
    split: bool = False

    prefix: ClassVar[str]

    def __post_init__(self) -> None:
        if self.computes == "filter_gradient":
            reject_unless(self.split, "the filter gradient needs split = true")
            reject_unless(self.type != "tf32", "wgmma sums along pixels only in 16-bit types")
            reject_unless(self.tile[1] % 64 == 0, "the tile's columns must be whole boxes of 64")

    @staticmethod
    @abstractmethod
    def forward(tiling: Windows) -> Work: ...

    @staticmethod
    @abstractmethod
    def input_gradient(tiling: Windows) -> Work: ...

    @staticmethod
    @abstractmethod
    def filter_gradient(tiling: SplitPixels) -> Work: ...

    def variant(self) -> Variant:
        prefix = f"{self.prefix}_split" if self.split else self.prefix
        if self.computes == "filter_gradient":
            pixels = SplitPixels(self.type, self.tile)
            return as_variant(prefix, pixels, self.computes, self.filter_gradient(pixels))
        windows = (SplitWindows if self.split else PersistentWindows)(self.type, self.tile)
        work = (self.forward if self.computes == "forward" else self.input_gradient)(windows)
        return as_variant(prefix, windows, self.computes, work)


def _type_requirements(tiling: Tiling, computes: Pass) -> list[tuple[Value, str]]:
    element = tiling.element
    if element.planes == 1:
        has_types = (conv.type == element.inputs[0]) & (conv.type_compute == element.compute)
        return [(has_types, f"the type must be {tiling.type}")]
    # A stride deals the taps out among its phases. The longest counts, up to 4/3 of the mean.
    longest = conv.group_k * product(ceil_div(x.taps, x.stride) for x in WINDOWS)
    mean = conv.group_k * conv.taps // product(minimum(x.taps, x.stride) for x in WINDOWS)
    terms = {
        "forward": conv.group_c * conv.taps,
        "input_gradient": minimum(longest, mean * 4 // 3),
        "filter_gradient": conv.n * conv.output_pixels,
    }[computes]
    return [
        (conv.type == "f32", "the type must be f32"),
        (
            (conv.type_compute != "f32") | (terms >= LEAST_SPLIT_TERMS),
            f"unless type_compute allows it, a sum must have {LEAST_SPLIT_TERMS} terms or more",
        ),
    ]


def as_variant(prefix: str, tiling: Tiling, computes: Pass, work: Work) -> Variant:
    tile = (*tiling.tile, tiling.tile_k)
    return Variant(
        name=f"{prefix}_{tiling.type}_{computes}_{'x'.join(map(str, tile))}",
        operation="conv",
        supports=[conv.asymmetric_padding],
        tile=tile,
        requires=[
            (conv.pass_ == computes, f"the pass must be {computes}"),
            *_type_requirements(tiling, computes),
            *work.requires,
        ],
        cost=work.cost,
        steps=work.steps,
    )
