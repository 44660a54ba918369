"""What the body of an Operation declares: fields, scalars and tensors. See docs/operations.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from .constants import ELEMENT_TYPES
from .errors import suggest
from .expression import Expr, Value, all_of, expression, size_of

# So that every coordinate fits a kernel's 32-bit integers.
MOST_EXTENT = 2**31 - 1
MOST_ALIGNMENT = 16
MOST_RANK = 8
UNNAMED = "__unnamed"


class Member(Expr):
    """It gets its name, which is also its text, when the class's body assigns it."""

    def __init__(self, name: str = UNNAMED) -> None:
        super().__init__(name)

    @property
    def name(self) -> str:
        return self.text


class Field(Member):
    """An integer that is known when a problem is planned."""

    def __init__(self, role: str, name: str = UNNAMED, **details: object) -> None:
        super().__init__(name)
        self.role = role
        self.details = {key: value for key, value in details.items() if value is not None}
        self.values: Sequence[str | int] = ()

    @property
    def formulas(self) -> list[Expr]:
        """Its default or its derivation, if it has one."""
        return [value for value in self.details.values() if isinstance(value, Expr)]


class Scalar(Member):
    """A number that is known only when a plan runs."""

    def __init__(self, type: str, default: float | None, trials: Sequence[float]) -> None:
        super().__init__()
        self.type, self.default, self.trials = type, default, trials


@dataclass(frozen=True, eq=False)
class Fill:
    """What `verify`, `bench` and `tune` put in an input."""

    kind: str
    bound: Value | None = None


class Tensor(Member):
    """As an expression, it is the tensor's pointer."""

    access: str
    # These three are complete once the tensor has its name.
    strides: tuple[Expr, ...]
    alignment: Field
    is_used: Expr

    def __init__(
        self,
        access: str,
        type: Value,
        extents: Sequence[Value],
        strides: Sequence[Value] | Literal["free", "dense"],
        optional: bool,
        when: Value,
        fill: Fill | None = None,
        may_be: Sequence["Tensor"] = (),
    ) -> None:
        super().__init__()
        if isinstance(type, str):
            _check_type(type)
        if not isinstance(extents, list | tuple) or not 1 <= len(extents) <= MOST_RANK:
            raise ValueError(f"the extents are {extents!r}, but must be a list of 1 to {MOST_RANK}")
        if strides not in ("free", "dense") and (
            isinstance(strides, str) or len(strides) != len(extents)
        ):
            raise ValueError('strides must be "free", "dense", or a list with one for each extent')
        if not isinstance(may_be, list | tuple) or not all(
            isinstance(other, Tensor) and other.access == "read" for other in may_be
        ):
            raise ValueError("may_be must be a list of tensors that the operation reads")
        self.access, self.fill, self.may_be = access, fill, may_be
        self.type, self.is_used = expression(type), expression(when)
        self.extents = tuple(map(expression, extents))
        self.flag = flag() if optional else None
        self._layout = strides
        for other in may_be:
            self._check_can_replace(other)

    def _check_can_replace(self, other: "Tensor") -> None:
        """Extents and types that are formulas may agree in some problems, which a call checks."""
        if len(other.extents) != len(self.extents):
            raise ValueError(
                f"may_be lists '{other}', whose rank is {len(other.extents)}, but this output's is "
                f"{len(self.extents)}; an output can replace only an input of its own shape"
            )
        mine, theirs = _types_of(self.type), _types_of(other.type)
        if mine and theirs and set(mine).isdisjoint(theirs):
            raise ValueError(
                f"may_be lists '{other}', whose type is {' or '.join(theirs)}, but this output's "
                f"is {' or '.join(mine)}; an output can replace only an input of its own type"
            )

    @property
    def elements(self) -> Expr:
        return reduce(Expr.__mul__, self.extents)

    def is_aligned(self, bytes: int) -> Expr:
        """Whether every run along the last axis starts at a multiple of so many bytes."""
        steps = (stride * size_of(self.type) % bytes == 0 for stride in self.strides[:-1])
        return all_of(self.alignment >= bytes, *steps)

    def make_fields(self) -> list[Field]:
        """Those that it brings to its operation, each after any that its default uses."""
        fields = []
        if self.flag is not None:
            self.flag.text = f"has_{self}"
            self.is_used = self.flag if self.is_used.text == "1" else self.flag & self.is_used
            fields.append(self.flag)
        if isinstance(self._layout, str):
            strides = [expression(1)]
            for axis in reversed(range(len(self.extents) - 1)):
                stride = strides[0] * self.extents[axis + 1]
                if self._layout == "free":
                    # An input that is absent, such as a mask, may be too large to have strides.
                    if self.flag is not None and self.access == "read" and len(strides) == 1:
                        stride *= self.flag
                    fields.append(
                        stride := Field("stride", f"{self}_stride_{axis}", default=stride)
                    )
                strides.insert(0, stride)
            self.strides = tuple(strides)
        else:
            self.strides = tuple(map(expression, self._layout))
        self.alignment = Field("alignment", f"align_{self}", default=MOST_ALIGNMENT)
        return [*fields, self.alignment]


def extent(
    default: Value | None = None,
    *,
    least: int = 1,
    most: int = MOST_EXTENT,
    trials: Sequence[int] = (),
) -> Field:
    """A size, or any other number that changes from call to call. `verify` draws from `trials`."""
    if least > most:
        raise ValueError(f"least is {least}, but must not be above most = {most}")
    for value in (*trials, default):
        if isinstance(value, int) and not least <= value <= most:
            raise ValueError(f"{value} is outside the extent's range, from {least} to {most}")
    given = None if default is None else expression(default)
    return Field("extent", least=least, most=most, default=given, trials=list(trials) or None)


def extents(
    count: int,
    default: Value | None = None,
    *,
    least: int = 1,
    most: int = MOST_EXTENT,
    trials: Sequence[int] = (),
) -> tuple[Field, ...]:
    return tuple(extent(default, least=least, most=most, trials=trials) for _ in range(count))


def derived(value: Value) -> Field:
    """A field that follows from earlier ones, such as an output's extent."""
    return Field("derived", value=expression(value))


def element_type(*names: str, default: Value | None = None) -> Field:
    for name in names:
        _check_type(name)
    return _choice("type", names, default)


def mode(*values: str | int, default: Value | None = None, always_shown: bool = False) -> Field:
    """One of a few names or numbers. Problems' texts leave a default out, unless `always_shown`."""
    are_names = all(isinstance(value, str) and value.isidentifier() for value in values)
    if not are_names and not all(type(value) is int for value in values):
        raise ValueError(f"the values are {values}, but must be all names or all integers")
    field = _choice("mode", values, default)
    field.details |= {"always_shown": True} if always_shown else {}
    return field


def flag(default: bool = False) -> Field:
    return mode(0, 1, default=int(default))


def scalar(
    type: Literal["f32", "i64"], default: float | None = None, *, trials: Sequence[float] = ()
) -> Scalar:
    """`verify` runs with each of `trials`: by default the default, or else a few small numbers."""
    if type not in ("f32", "i64"):
        raise ValueError(f"a scalar's type is 'f32' or 'i64', not {type!r}")
    given = [*trials, *([] if default is None else [default])]
    for value in given:
        if not isinstance(value, int | float if type == "f32" else int) or not math.isfinite(value):
            raise ValueError(f"{value!r} is not a finite {type}")
    return Scalar(type, default, trials or given or ([0.5, 2.0] if type == "f32" else [1, 3]))


def reads(
    type: Value,
    extents: Sequence[Value],
    *,
    strides: Sequence[Value] | Literal["free", "dense"] = "free",
    optional: bool = False,
    when: Value = 1,
    fill: Literal["normal", "positive", "made"] | Fill = "normal",
) -> Tensor:
    """An input. With free strides, each axis but the last gets a field, by default dense."""
    if not isinstance(fill, Fill) and fill not in ("normal", "positive", "made"):
        kinds = '"normal", "positive", "made", indices(n) or offsets(n)'
        raise ValueError(f"fill is {fill!r}, not {kinds}")
    if fill == "made" and (strides != "dense" or str(type) != "i32"):
        raise ValueError('an input with fill="made" has the type "i32", and strides="dense"')
    filling = fill if isinstance(fill, Fill) else Fill(fill)
    return Tensor("read", type, extents, strides, optional, when, filling)


def writes(
    type: Value,
    extents: Sequence[Value],
    *,
    strides: Sequence[Value] | Literal["free", "dense"] = "free",
    optional: bool = False,
    when: Value = 1,
    may_be: Sequence[Tensor] = (),
) -> Tensor:
    """An output. It overlaps no other tensor, but may be exactly one of the inputs `may_be`."""
    return Tensor("write", type, extents, strides, optional, when, may_be=may_be)


def updates(
    type: Value,
    extents: Sequence[Value],
    *,
    strides: Sequence[Value] | Literal["free", "dense"] = "free",
    optional: bool = False,
    when: Value = 1,
) -> Tensor:
    """A tensor that is read and then written."""
    return Tensor("update", type, extents, strides, optional, when, Fill("normal"))


def indices(bound: Value) -> Fill:
    """Integers from 0 to below `bound`."""
    return Fill("indices", bound)


def offsets(bound: Value) -> Fill:
    """Integers from 0 to `bound`, in ascending order."""
    return Fill("offsets", bound)


def _choice(role: str, values: Sequence[str | int], default: Value | None) -> Field:
    if not values or len(set(values)) < len(values):
        raise ValueError(f"the values are {values}, but there must be some, and none twice")
    if isinstance(default, str | int) and default not in values:
        raise ValueError(f"the default {default!r} is not one of {values}")
    field = Field(role, default=None if default is None else expression(default))
    field.values = values
    return field


def _types_of(type: Expr) -> list[str]:
    """Those that it can stand for, or none if it is a formula."""
    values = type.values if isinstance(type, Field) else [type.text]
    return [name for name in map(str, values) if name in ELEMENT_TYPES]


def _check_type(name: str) -> None:
    if name not in ELEMENT_TYPES:
        hint = suggest(str(name), ELEMENT_TYPES, "types")
        raise ValueError(f"{name!r} is not an element type; {hint}")
