"""Attention's forward pass on mma.sync: every problem, on every chip from sm_80."""

from dataclasses import dataclass

from generator.expand import Knob, Variant

from ..general.base import General
from ..general.forward import Forward


@dataclass(frozen=True)
class Mma(General):
    keys: int  # Of a tile. It has 64 rows.
    slots: int

    def variant(self) -> Variant:
        name = f"attention_mma_{self.type}_64x{self.keys}x{self.depth}_s{self.slots}"
        forward = Forward(self, row_warps=4, key_warps=1, warp_keys=self.keys, slots=self.slots)
        return forward.variant(name, Knob("parts", [1, 2, 4, 8, 16, 32]))
