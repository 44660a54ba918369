"""Packed weights on Hopper's tensor cores."""

from dataclasses import dataclass

from generator.expand import Variant

from ...products.packed.hopper import PackedHopper
from ...products.packed.problem import Packed
from ..operation import Experts


@dataclass(frozen=True)
class ExpertsHopper(PackedHopper):
    def variant(self) -> Variant:
        return self.forward(Packed(Experts))
