"""The host's half of places.cuh: matrices that are views of tensors, and their arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Value,
    all_of,
    ceil_log2,
    define,
    i64,
    maximum,
    select,
    u32,
    u64,
)
from generator.expand.expression import expression

from ...common.divisor import divisor
from ..shared.axes import SPATIAL, Number, product
from ..shared.axes import divisor as quick_divisor

_DIGITS = ("first", "second", "third", "fourth")


@dataclass(frozen=True, eq=False)
class Move:
    """A step through a tensor: in elements, and in the three coordinates that have bounds."""

    offset: Number = 0
    w: Number = 0
    h: Number = 0
    d: Number = 0

    def __add__(self, other: "Move") -> "Move":
        pairs = zip(self.parts, other.parts, strict=True)
        return Move(*(y if _is_zero(x) else x if _is_zero(y) else x + y for x, y in pairs))

    def __mul__(self, times: Number) -> "Move":
        return Move(*(0 if _is_zero(x) else x * times for x in self.parts))

    @property
    def parts(self) -> tuple[Number, ...]:
        return self.offset, self.w, self.h, self.d


STAY = Move()


@dataclass(frozen=True, eq=False)
class Digit:
    """A digit of a mixed-radix index. A step of it moves through two of a GEMM's matrices."""

    extent: Number
    a: Move = STAY
    b: Move = STAY
    result: Move = STAY


def either(condition: Expr, first: Sequence[Digit], second: Sequence[Digit]) -> list[Digit]:
    def number(x: Number, y: Number) -> Number:
        return 0 if _is_zero(x) and _is_zero(y) else select(condition, x, y)

    def move(x: Move, y: Move) -> Move:
        return Move(*map(number, x.parts, y.parts))

    return [
        Digit(number(x.extent, y.extent), move(x.a, y.a), move(x.b, y.b), move(x.result, y.result))
        for x, y in zip(first, second, strict=True)
    ]


class Axis:
    """Four digits, from the least significant."""

    def __init__(self, name: str, digits: Sequence[Digit]) -> None:
        self.digits = [*digits, *[Digit(1)] * (len(_DIGITS) - len(digits))]
        self.count = define(name, product(digit.extent for digit in digits))

    def arguments(self, is_wide: bool) -> Arguments:
        """The members of an implicit::Axis."""
        extents = (index_divisor(digit.extent, is_wide) for digit in self.digits)
        count = (u64 if is_wide else u32)(self.count)
        return {"count": count, **dict(zip(_DIGITS[:-1], extents, strict=False))}


def index_divisor(value: Number, is_wide: bool) -> Arguments:
    """The members of an implicit::Divisor."""
    if is_wide:
        return divisor(value, 64)
    return dict(zip(("value", "inverse", "shift"), quick_divisor("", value).values(), strict=True))


@dataclass(frozen=True, eq=False)
class Bounds:
    """The extents along w, h and d, and how far a matrix may reach beyond either end of each."""

    name: str
    extents: Sequence[Number]
    overhangs: Sequence[Number] = (0, 0, 0)
    # How far asymmetric padding takes it beyond the far ends. The fields do not grow for that.
    far_overhangs: Sequence[Number] = (0, 0, 0)

    @cached_property
    def ends(self) -> list[Expr]:
        """The bit at which each of the three signed fields of implicit::Packed ends."""
        ends: list[Expr] = []
        for axis, extent, overhang in zip(SPATIAL, self.extents, self.overhangs, strict=True):
            bits = ceil_log2(maximum(extent, overhang)) + 1
            ends.append(define(f"{self.name}_bits_{axis}", ends[-1] + bits if ends else bits))
        return ends

    def can_be_packed(self) -> Expr:
        return self.ends[-1] <= 31

    def holds_far_overhangs(self) -> Expr:
        axes = zip(self.far_overhangs, self.extents, self.overhangs, strict=True)
        return all_of(*(maximum(extent, near) >= far for far, extent, near in axes))

    def coordinates(self, move: Move, is_wide: bool) -> Arguments:
        if is_wide:
            return {axis: _wrapped(getattr(move, axis)) for axis in SPATIAL}
        return {"fields": self._packed(move.parts[1:])}

    def arguments(self, is_wide: bool) -> Arguments:
        if is_wide:
            return {axis: u32(x) for axis, x in zip(SPATIAL, self.extents, strict=True)}
        w, h, d = (1 << end - 1 for end in self.ends)
        return {
            "last": self._packed([x - 1 for x in self.extents]),
            "signs": u32(w + h + d + 2**31),
        }

    def _packed(self, coordinates: Sequence[Number]) -> Argument:
        w, *others = coordinates
        for x, start in zip(others, self.ends, strict=False):
            w = w if _is_zero(x) else w + x % 2**32 * (1 << start)
        return _wrapped(w)


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """What a matrix needs besides its digits' moves."""

    origin: Move = STAY
    group: Move = STAY
    # The moves of a phase's three digits.
    phase: Sequence[Move] = (STAY, STAY, STAY)
    bounds: Bounds | None = None

    def arguments(self, rows: Sequence[Move], columns: Sequence[Move], is_wide: bool) -> Arguments:
        """The members of an implicit::View."""

        def place(move: Move) -> Arguments:
            return {
                "offset": i64(move.offset) if is_wide else _wrapped(move.offset),
                "coordinates": self.bounds.coordinates(move, is_wide) if self.bounds else {},
            }

        def walk(moves: Sequence[Move]) -> Arguments:
            return dict(zip(_DIGITS, map(place, moves), strict=True))

        return {
            "origin": place(self.origin),
            "matrices": walk([*self.phase, self.group]),
            "rows": walk(rows),
            "columns": walk(columns),
            "bounds": self.bounds.arguments(is_wide) if self.bounds else {},
        }


def _is_zero(number: Value) -> bool:
    return isinstance(number, int) and number == 0


def _wrapped(number: Number) -> Argument:
    """Modulo 2^32. The `%` of expressions is C's."""
    if isinstance(number, int):
        return u32(number % 2**32)
    return u32((expression(number) % 2**32 + 2**32) % 2**32)
