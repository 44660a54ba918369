"""The limits and features of each GPU architecture, from the records that the assembler reads."""

import tomllib
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from .targets import Target

RECORDS = Path(__file__).parents[2] / "asm/isa/tables"


@dataclass(frozen=True)
class Chip:
    """docs/isa.md explains the fields."""

    capability: int
    features: frozenset[str]
    stalls_confirmed: int
    threads_per_block: int
    threads_per_sm: int
    blocks_per_sm: int
    registers_per_thread: int
    registers_per_sm: int
    static_shared_bytes: int
    shared_bytes_per_block: int
    shared_bytes_per_sm: int
    reserved_shared_bytes: int
    fp32_lanes: int

    @staticmethod
    @cache
    def all() -> "tuple[Chip, ...]":
        """The oldest first."""
        chips = map(_read, RECORDS.glob("*.toml"))
        return tuple(sorted(chips, key=lambda chip: chip.capability))

    @staticmethod
    def of(target: str | int) -> "Chip":
        """By target or by capability: "sm_90a", "sm_90" and 90 are one chip."""
        capability = Target.parse(str(target)).capability
        for chip in Chip.all():
            if chip.capability == capability:
                return chip
        known = ", ".join(chip.name for chip in Chip.all())
        raise ValueError(f"'{target}' is not a known chip; the chips are {known}")

    @staticmethod
    def like(target: str | int) -> "Chip":
        """As of(), but a chip without a record, such as sm_87, gets the last one before it."""
        capability = Target.parse(str(target)).capability
        return [chip for chip in Chip.all() if chip.capability <= capability][-1]

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    def has(self, feature: str) -> bool:
        known = {name for chip in Chip.all() for name in chip.features}
        if feature not in known:
            raise ValueError(f"'{feature}' is not one of the features {', '.join(sorted(known))}")
        return feature in self.features


def _read(path: Path) -> Chip:
    record = tomllib.loads(path.read_text(encoding="utf-8"))
    record["features"] = frozenset(record["features"])
    return Chip(**{field.name: record[field.name] for field in fields(Chip)})
