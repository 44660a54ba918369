"""A form: the instructions with one shape whose words differ only in independent fields."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from .text import REGISTER_FILES, ZERO, Shape, Text

BODY = (1 << 105) - 1  # All but the control fields.
GUARD = 0xF000
CONTROL = 0x000FE4 << 104  # Stall 2, no yield, no scoreboards: legal for every opcode.
REUSE_BITS = (122, 123, 124, 125)


def mask_of(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in bits)


def extract(word: int, bits: Sequence[int]) -> int:
    return sum((word >> bit & 1) << index for index, bit in enumerate(bits))


def deposit(word: int, bits: Sequence[int], value: int) -> int:
    for index, bit in enumerate(bits):
        word = word & ~(1 << bit) | (value >> index & 1) << bit
    return word


def as_probe(word: int) -> int:
    """With P0 as its guard, so that the guard's register file shows in the text."""
    return word & BODY & ~GUARD | CONTROL


@dataclass
class Lookup:
    """A small number that depends on some bits of the word."""

    bits: tuple[int, ...]
    values: dict[int, int]


@dataclass
class Number:
    """A register, integer or float: (the bits << shift) + bias."""

    operand: int
    part: str
    bits: tuple[int, ...] = ()  # Least significant first.
    shift: int = 0
    bias: int = 0
    signed: bool = False
    inverted: bool = False
    float_format: str = ""
    reuse_bit: int | None = None
    reads: Lookup | None = None  # How many registers.
    writes: Lookup | None = None

    @property
    def is_register(self) -> bool:
        return self.part in REGISTER_FILES or self.part == "desc"

    @property
    def ones(self) -> int:
        return (1 << len(self.bits)) - 1

    def value_in(self, word: int) -> int:
        raw = extract(word, self.bits) ^ (self.ones if self.inverted else 0)
        if self.is_register and self.part != "B" and self.bits and raw == self.ones:
            return ZERO
        if self.signed and raw > self.ones >> 1:
            raw -= self.ones + 1
        return (raw << self.shift) + self.bias

    def with_value(self, word: int, value: int) -> int:
        raw = self.ones if value == ZERO else value - self.bias >> self.shift
        return deposit(word, self.bits, ~raw if self.inverted else raw)

    def holds(self, value: float) -> bool:
        return self.part == "float" or self.value_in(self.with_value(0, int(value))) == value


@dataclass
class Choice:
    """Bits that select among marks. No mark belongs to two choices of a form."""

    bits: tuple[int, ...]
    marks: dict[int, tuple[str, ...]]

    @cached_property
    def owned(self) -> frozenset[str]:
        return frozenset(mark for marks in self.marks.values() for mark in marks)

    @cached_property
    def spellings(self) -> frozenset[tuple[str, ...]]:
        return frozenset(self.marks.values())

    def telling_values(self) -> list[int]:
        """Few values that between them show every mark, and the absence of all."""
        values, seen = [], set[str]()
        for raw, marks in self.marks.items():
            if not seen.issuperset(marks or [""]):
                values.append(raw)
                seen.update(marks or [""])
        only_keywords = all("=" in mark for mark in self.owned)
        return values[:16] if only_keywords else values


def with_choices(word: int, choices: Iterable[Choice], values: Iterable[int]) -> int:
    for choice, value in zip(choices, values, strict=True):
        word = deposit(word, choice.bits, value)
    return word


@dataclass
class Form:
    shape: Shape
    word: int  # An instance, with harmless operands.
    numbers: list[Number]
    choices: list[Choice]  # The first has no bits, and holds the marks that are always there.
    hidden: int  # A mask of the bits that change nothing in the text.
    sequences: set[tuple[str, ...]] = field(default_factory=set)  # Marks, in the orders seen.

    @property
    def variable(self) -> int:
        """A mask of the bits that belong to a field."""
        bits = {bit for number in self.numbers for bit in number.bits}
        bits |= {bit for choice in self.choices for bit in choice.bits}
        return mask_of(bits) | (GUARD if self.shape.guard else 0)

    def expresses(self, text: Text) -> bool:
        remaining = len(text.marks)
        for choice in self.choices:
            marks = tuple(mark for mark in text.marks if mark in choice.owned)
            if marks not in choice.spellings:
                return False
            remaining -= len(marks)
        return remaining == 0 and all(map(Number.holds, self.numbers, text.numbers))

    def neutral(self) -> int:
        """The instance with PT and zeros as operands, which is how compilers fill unused fields."""
        word = self.word
        for number in self.numbers:
            word = number.with_value(word, ZERO if number.part in ("P", "UP") else number.bias)
        return word
