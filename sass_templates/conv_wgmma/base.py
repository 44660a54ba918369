"""The fields of a family that runs on the wgmma kernels, and how its passes become variants."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from generator.expand import Family, Variant, conv, reject_unless

from ..convolution.axes import Pass
from ..convolution.layout_change import Work
from ..hopper.elements import ELEMENTS
from .kernels import PersistentWindows, SplitPixels, SplitWindows
from .products import Windows


@dataclass(frozen=True)
class OnTensorCores(Family):
    type: Literal["f16", "bf16", "tf32"]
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
        if self.computes == "filter_gradient":
            work = self.filter_gradient(SplitPixels(self.type, self.tile))
        else:
            tiling = (SplitWindows if self.split else PersistentWindows)(self.type, self.tile)
            work = (self.forward if self.computes == "forward" else self.input_gradient)(tiling)
        element = ELEMENTS[self.type]
        tile = (*self.tile, 128 // element.size)
        has_types = (conv.type == element.inputs[0]) & (conv.type_compute == element.compute)
        name = [self.prefix, *["split"] * self.split, self.type, self.computes]
        return Variant(
            name="_".join([*name, "x".join(map(str, tile))]),
            operation="conv",
            tile=tile,
            requires=[
                (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
                (has_types, f"the type must be {self.type}"),
                *work.requires,
            ],
            cost=work.cost,
            steps=work.steps,
        )
