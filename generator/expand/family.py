"""What a kernel family tells the generator. docs/generator.md has a worked example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .arguments import Arguments
from .chip import Chip
from .epilogue import Epilogue
from .expression import Value
from .extension import Extension
from .members import Tensor


@dataclass(frozen=True, eq=False)
class Kernel:
    """One entry point. Steps of any variant or family that give the same name share its code."""

    name: str
    # Such as "gemm/ffma/gemm.sass.j2". The ending is .sass.j2, .ptx.j2, .cu or .cu.j2.
    template: str
    # "sm_90a" means that chip alone; "sm_80" means that one and all later ones.
    target: str
    # The template's variables, besides `kernel` and `chip`. In a .cu file they are macros.
    context: Mapping[str, object] = field(default_factory=dict)
    # CUDA C++ only: the __global__ function, such as "norm<float, 8>", if it is not `name`.
    entry: str = ""
    # CUDA C++ only: options for nvcc.
    flags: Sequence[str] = ()
    # Such as ["sm_90"]: chips from there on get a build of their own, with its own __CUDA_ARCH__.
    later_targets: Sequence[str] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """One launch. Dimensions that are left out are 1."""

    kernel: Kernel
    grid: Sequence[Value]
    block: Sequence[Value]
    # In the order of the kernel's parameters, which must be of these types.
    arguments: Arguments
    cluster: Sequence[Value] = ()
    shared_bytes: Value = 0
    when: Value = 1
    dependent: Value = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Variant:
    """A way to compute an operation. Its definitions, knobs and workspace are those it mentions."""

    name: str
    # The sizes around which `verify` varies the shape: by field, or else of m, n and k.
    tile: Mapping[str, int] | tuple[int, int, int] = field(default_factory=dict)
    # Each test with the reason that a user is given when it fails.
    requires: Sequence[tuple[Value, str]] = ()
    # Named terms, each in nanoseconds. Without any, only tuning ranks the variant.
    cost: Mapping[str, Value] = field(default_factory=dict)
    steps: Sequence[Step]
    # Whose variables its expressions use. A family inside an operation's folder need not say.
    operation: str = "gemm"
    # Variants that add up products in the same order share this name. By default, the family's.
    summation: str | None = None
    # For a convolution by transforms, such as Winograd's: its rounding error over a direct sum's.
    error_growth: int = 1
    # For a product: the one named epilogue and the one rounding that it runs.
    epilogue: Epilogue | None = None
    rounding: str = "nearest"
    # Inputs that cannot change its results. Its kernels need not be passed them, or their strides.
    ignores: Sequence[Tensor] = ()
    # The later additions to its operation that it computes, such as conv.asymmetric_padding.
    supports: Sequence[Extension] = ()
    # Which of the chips that its kernels' targets allow it is for.
    chips: Callable[[Chip], bool] = field(default=lambda chip: True)
    # The cost model never chooses it, only a tuning or a caller. SASS is so anyway on a chip where
    # no GPU has confirmed the assembler's stalls.
    only_if_tuned: bool = False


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
