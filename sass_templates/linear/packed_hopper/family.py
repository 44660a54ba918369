"""Packed weights on Hopper's tensor cores."""

from dataclasses import dataclass

from generator.expand import Variant, reject_unless

from ...products.packed.hopper import PackedHopper
from ...products.packed.problem import Packed
from ..operation import Linear


@dataclass(frozen=True)
class LinearHopper(PackedHopper):
    cuts_last_wave: bool = False  # See persistent/dense_tiles.cuh.

    def variant(self) -> Variant:
        reject_unless(
            self.rows > 128 or not self.cuts_last_wave, "only tiles of over 128 rows are cut"
        )
        return self.forward(Packed(Linear), self.cuts_last_wave)
