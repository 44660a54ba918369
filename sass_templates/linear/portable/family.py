"""A dense layer on every chip from sm_80, with plain or block-scaled weights at any alignment."""

from dataclasses import dataclass

from generator.expand import Variant

from ...products.layer.view import Layer
from ...products.layer_mma.product import PortableProduct
from ..operation import Linear


@dataclass(frozen=True)
class Portable(PortableProduct):
    def variant(self) -> Variant:
        return self.describe(Layer(Linear), "forward")
