"""A dense layer on Hopper's tensor cores, with plain or block-scaled weights."""

from dataclasses import dataclass

from generator.expand import Variant

from ...products.layer.view import Layer
from ...products.persistent.passes import Passes
from ..operation import Linear


@dataclass(frozen=True)
class Hopper(Passes):
    def variant(self) -> Variant:
        return self.forward(Layer(Linear))
