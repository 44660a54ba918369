"""What a kernel family tells the generator. docs/generator.md has a worked example."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .arguments import Argument
from .epilogue import Epilogue
from .expression import Value


@dataclass(frozen=True, eq=False)
class Kernel:
    """One entry point. Steps of any variant or family that give the same name share its code."""

    name: str
    # Such as "gemm_ffma/gemm.sass.j2". The ending, .sass.j2 or .ptx.j2, chooses the compiler.
    template: str
    # "sm_90a" means that chip alone; "sm_80" means that one and all later ones.
    target: str
    # The template's variables, besides `kernel`.
    context: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """One launch. Dimensions that are left out are 1."""

    kernel: Kernel
    grid: Sequence[Value]
    block: Sequence[Value]
    # In order. The kernel's parameter list is written from these names and types.
    arguments: Mapping[str, Argument]
    cluster: Sequence[Value] = ()
    shared_bytes: Value = 0
    when: Value = 1
    dependent: Value = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Variant:
    """A way to compute an operation. Its definitions, knobs and workspace are those it mentions."""

    name: str
    tile: tuple[int, int, int]
    # Each test with the reason that a user is given when it fails.
    requires: Sequence[tuple[Value, str]]
    # Named terms, each in nanoseconds.
    cost: Mapping[str, Value]
    steps: Sequence[Step]
    # "gemm", "conv" or "pool": the module whose variables its expressions use.
    operation: str = "gemm"
    # Variants that add up products in the same order share this name. By default, the family's.
    summation: str | None = None
    # For a convolution by transforms, such as Winograd's: its rounding error over a direct sum's.
    error_growth: int = 1
    # For a product: the one named epilogue and the one rounding that it runs.
    epilogue: Epilogue | None = None
    rounding: str = "nearest"


class Family(ABC):
    """The base of the frozen dataclass in a family's family.py. Its fields are the spec's keys."""

    @abstractmethod
    def variant(self) -> Variant:
        """Describes this combination of the fields."""


class IllegalCombination(Exception):
    """The fields describe no working kernel, so the generator leaves the combination out."""


def reject_unless(condition: bool, reason: str) -> None:
    if not condition:
        raise IllegalCombination(reason)
