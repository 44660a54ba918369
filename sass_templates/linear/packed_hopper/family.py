"""Packed weights on Hopper's tensor cores."""

from dataclasses import dataclass

from generator.expand import Variant

from ...products.packed.hopper import PackedHopper
from ...products.packed.problem import Packed
from ..operation import Linear


@dataclass(frozen=True)
class LinearHopper(PackedHopper):
    def variant(self) -> Variant:
        return self.forward(Packed(Linear))
