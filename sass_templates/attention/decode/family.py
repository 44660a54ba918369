"""Attention of a few queries to a long cache: general/forward.cu, with its warps over the keys."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Knob, Variant

from ..general.base import General
from ..general.forward import Forward
from ..operation import Attention as op


@dataclass(frozen=True)
class Decode(General):
    warps: Literal[2, 4, 8]
    slots: int
    warp_keys: int = 16
    hopper: bool = False  # For sm_90a, with clusters and dependent launches.

    def variant(self) -> Variant:
        forward = Forward(self, 1, self.warps, self.warp_keys, self.slots, self.hopper)
        shape = f"16x{forward.keys}x{self.depth}_w{self.warps}_s{self.slots}"
        name = f"attention_decode_{self.type}_{shape}" + "_hopper" * self.hopper
        is_short = op.q_len * op.q_batch <= 16 * op.batch
        parts = Knob("parts", [1, 2, 4, 8, 16, 32, 64])
        return forward.variant(name, parts, (is_short, "sequences must average at most 16 queries"))
