"""Which code to build for a kernel, given the architectures that the library is for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

DEFAULT_ARCHITECTURES = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120", "ptx")
OLDEST_CAPABILITY = 80


@dataclass(frozen=True)
class Target:
    capability: int
    is_exact: bool  # sm_90a code runs on that one chip.

    @staticmethod
    def parse(text: str) -> "Target":
        match = re.fullmatch(r"(?:sm_)?(\d{2,3})(a?)", text)
        if not match or int(match[1]) < OLDEST_CAPABILITY:
            raise ValueError(f"'{text}' is not an architecture from sm_80 on, such as sm_90a")
        return Target(int(match[1]), bool(match[2]))

    def __str__(self) -> str:
        return f"sm_{self.capability}{'a' if self.is_exact else ''}"

    def runs_on(self, capability: int) -> bool:
        return capability == self.capability if self.is_exact else capability >= self.capability

    def images(self, architectures: "Architectures") -> list[str]:
        """The catalog's names for the machine code and PTX to build."""
        suffix = "a" if self.is_exact else ""
        images = [f"sm_{number}{suffix}" for number in architectures.capabilities]
        if architectures.has_ptx:
            images.append(f"compute_{self.capability}")
        return images


@dataclass(frozen=True)
class Architectures:
    """GPUs to build for. sm_90 and sm_90a are the same GPU, so each stands for both."""

    capabilities: tuple[int, ...] = ()
    has_ptx: bool = False

    @staticmethod
    def parse(names: Iterable[str]) -> "Architectures":
        words = set(names)
        capabilities = {Target.parse(word).capability for word in words - {"ptx"}}
        return Architectures(tuple(sorted(capabilities)), "ptx" in words)

    def __bool__(self) -> bool:
        return bool(self.capabilities) or self.has_ptx

    def __or__(self, other: "Architectures") -> "Architectures":
        capabilities = tuple(sorted({*self.capabilities, *other.capabilities}))
        return Architectures(capabilities, self.has_ptx or other.has_ptx)

    def that_run(self, targets: Sequence[Target]) -> "Architectures":
        """The architectures on which every one of the targets runs."""
        capabilities = (c for c in self.capabilities if all(t.runs_on(c) for t in targets))
        has_ptx = self.has_ptx and not any(target.is_exact for target in targets)
        return Architectures(tuple(capabilities), has_ptx)


def narrowest(targets: Iterable[Target]) -> Target:
    return max(targets, key=lambda target: (target.is_exact, target.capability))
