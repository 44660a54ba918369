"""Packed weights on every chip from sm_80."""

from dataclasses import dataclass

from generator.expand import Variant

from ...products.packed.mma import PackedMma
from ...products.packed.problem import Packed
from ..operation import Linear


@dataclass(frozen=True)
class LinearMma(PackedMma):
    def variant(self) -> Variant:
        return self.forward(Packed(Linear))
