"""Experts and their gradients on every chip from sm_80, at any alignment."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Variant, reject_unless

from ...products.layer.view import Layer
from ...products.layer_mma.product import PortableProduct
from ..operation import Experts


@dataclass(frozen=True)
class Portable(PortableProduct):
    computes: Literal["forward", "input_gradient", "weight_gradient"] = "forward"

    def variant(self) -> Variant:
        is_defined = self.computes == "forward" or self.weights == "plain"
        reject_unless(is_defined, "only plain weights have gradients")
        return self.describe(Layer(Experts), self.computes)
