"""Any convolution as an implicit GEMM, on the mma.sync and FFMA main loops of sm_80 and later."""

from dataclasses import dataclass

from generator.expand import Family, Variant, reject_unless

from ..hopper.groups import mergeable
from ..implicit.multiplier import Multiplier, Type
from ..implicit.operands import InPackets, InPlace, Sources
from ..implicit.passes import PASSES
from ..implicit.variant import variant_of
from ..shared.axes import Pass
from ..shared.work import Work

_MERGED_CHANNELS = 32  # The columns of the narrowest tile.


@dataclass(frozen=True)
class ConvPortable(Family):
    type: Type
    computes: Pass
    # With a tile, the kernel copies packets of channels, and other tensors are packed for it first.
    # Without one it gathers single elements, so it takes every problem and needs no workspace.
    tile: tuple[int, ...] = ()
    stages: int = 3

    def variant(self) -> Variant:
        if self.tile:
            reject_unless(len(self.tile) == 3, "the tile must be [m, n, k]")
            rows, columns, depth = self.tile
            multiplier = Multiplier(self.type, (rows, columns, depth), self.stages)
            groups = mergeable(_MERGED_CHANNELS)
            sources: Sources = InPackets(multiplier.size, groups)
            limits = groups.limits()
        else:
            depth = 32 if self.type in ("f16", "bf16") else 16
            multiplier = Multiplier(self.type, (64, 64, depth), stages=2, by_packets=False)
            sources, limits = InPlace(), Work()
        product = PASSES[self.computes](sources)
        return variant_of("conv_portable", self.computes, multiplier, product, limits)
