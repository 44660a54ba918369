"""What the families on mma.sync share. They take every option."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import ELEMENT_TYPES, Argument, Family, Kernel, f32, i32

from ..operation import Attention as op
from ..shared import problem

# What sm_86, sm_89 and sm_120 give a block.
PORTABLE_SHARED_BYTES = 99 * 1024


def scoring() -> dict[str, Argument | problem.Struct]:
    """A Scoring, of scoring.cuh."""
    return {
        "scale": problem.scale(),
        "has_softcap": i32(op.has_softcap),
        "softcap": f32(op.softcap),
        "mask": problem.mask(),
    }


@dataclass(frozen=True)
class General(Family):
    type: Literal["f16", "bf16"]
    depth: Literal[64, 128, 256]  # The largest head size that it takes.

    def kernel(self, name: str, file: str, target: str = "sm_80", **context: int) -> Kernel:
        macros = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, **context}
        return Kernel(name, f"attention/{file}", target, macros)

    def staging_bytes(self, warps: int) -> int:
        """The size of a Staging, of slice.cuh."""
        return 16 * warps * (self.depth + 8) * 4

    def requirements(self, pass_: str) -> list[problem.Requirement]:
        return [
            (op.pass_ == pass_, f"the pass must be {pass_}"),
            (op.type == self.type, f"the type must be {self.type}"),
            (op.head_dim <= self.depth, f"head_dim must be at most {self.depth}"),
            problem.NOT_EMPTY,
        ]
