"""Experts and their gradients on Hopper's tensor cores, with plain or block-scaled weights."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Variant, reject_unless

from ...products.layer.view import Layer
from ...products.persistent.passes import Passes
from ..operation import Experts


@dataclass(frozen=True)
class Hopper(Passes):
    computes: Literal["forward", "input_gradient", "weight_gradient"] = "forward"

    def variant(self) -> Variant:
        if self.computes == "forward":
            return self.forward(Layer(Experts))
        reject_unless(not self.is_scaled, "only plain weights have gradients")
        if self.computes == "input_gradient":
            return self.input_gradient(Layer(Experts))
        return self.weight_gradient(Layer(Experts))
