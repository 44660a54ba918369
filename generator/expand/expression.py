"""Integer expressions of the problem and the device, which the runtime evaluates when it plans.

Arithmetic and comparisons are Python's operators; `//` and `%` truncate as in C. Python cannot
overload `and`, `or` and `not`, so those are `&`, `|` and `~`. A string is a symbolic constant:

    tiles = define("tiles", ceil_div(gemm.m, 128) * ceil_div(gemm.n, 256))
    is_small = (tiles < gemm.sm_count) & (gemm.type_a == "f32")
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NoReturn, TypeAlias

# C's operators, from the loosest binding to the tightest.
_LEVELS = ("?:", "||", "&&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "unary", "atom")
_BINDING = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}


class Expr:
    """An expression's C-like text, and the names that it brings into a variant."""

    def __init__(self, text: str, uses: Iterable[Named] = (), operator: str = "atom") -> None:
        self.text = text
        self.uses = tuple({id(named): named for named in uses}.values())
        self._binding = _BINDING[operator]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Expr({self.text!r})"

    def __bool__(self) -> bool:
        raise TypeError(
            f"'{self}' has no value until a problem is planned: write &, |, ~, select(), minimum() "
            "and maximum() for and, or, not, if, min and max, and put comparisons in parentheses"
        )

    def __add__(self, other: Value) -> Expr:
        return _binary(self, "+", other)

    def __radd__(self, other: Value) -> Expr:
        return _binary(other, "+", self)

    def __sub__(self, other: Value) -> Expr:
        return _binary(self, "-", other)

    def __rsub__(self, other: Value) -> Expr:
        return _binary(other, "-", self)

    def __mul__(self, other: Value) -> Expr:
        return _binary(self, "*", other)

    def __rmul__(self, other: Value) -> Expr:
        return _binary(other, "*", self)

    def __floordiv__(self, other: Value) -> Expr:
        return _binary(self, "/", other)

    def __rfloordiv__(self, other: Value) -> Expr:
        return _binary(other, "/", self)

    def __truediv__(self, other: Value) -> NoReturn:
        raise TypeError(f"'{self}' is an integer expression: divide with // or ceil_div(), not /")

    __rtruediv__ = __truediv__

    def __mod__(self, other: Value) -> Expr:
        return _binary(self, "%", other)

    def __rmod__(self, other: Value) -> Expr:
        return _binary(other, "%", self)

    def __lshift__(self, other: Value) -> Expr:
        return _binary(self, "<<", other)

    def __rlshift__(self, other: Value) -> Expr:
        return _binary(other, "<<", self)

    def __rshift__(self, other: Value) -> Expr:
        return _binary(self, ">>", other)

    def __rrshift__(self, other: Value) -> Expr:
        return _binary(other, ">>", self)

    def __and__(self, other: Value) -> Expr:
        return _binary(self, "&&", other)

    def __rand__(self, other: Value) -> Expr:
        return _binary(other, "&&", self)

    def __or__(self, other: Value) -> Expr:
        return _binary(self, "||", other)

    def __ror__(self, other: Value) -> Expr:
        return _binary(other, "||", self)

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return _binary(self, "==", other)

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return _binary(self, "!=", other)

    def __lt__(self, other: Value) -> Expr:
        return _binary(self, "<", other)

    def __le__(self, other: Value) -> Expr:
        return _binary(self, "<=", other)

    def __gt__(self, other: Value) -> Expr:
        return _binary(self, ">", other)

    def __ge__(self, other: Value) -> Expr:
        return _binary(self, ">=", other)

    def __neg__(self) -> Expr:
        return Expr("-" + _operand(self, _BINDING["atom"]), self.uses, "unary")

    def __invert__(self) -> Expr:
        return Expr("!" + _operand(self, _BINDING["atom"]), self.uses, "unary")


Value: TypeAlias = Expr | int | str


class Named(Expr):
    """A name that a variant introduces. A variant lists every one that it mentions."""

    def __init__(self, name: str) -> None:
        if not name.isidentifier():
            raise ValueError(f"'{name}' is not a name: use letters, digits and underscores")
        super().__init__(name, [self])
        self.name = name


class Definition(Named):
    def __init__(self, name: str, value: Value) -> None:
        super().__init__(name)
        self.value = expression(value)


class Knob(Named):
    """A launch parameter whose value selection and tuning choose."""

    def __init__(self, name: str, values: Sequence[int]) -> None:
        super().__init__(name)
        self.values = tuple(values)
        if not self.values:
            raise ValueError(f"the knob '{name}' needs at least one value")


class Workspace(Named):
    """A pointer to a slice of the caller's workspace: aligned to 256 bytes, holding garbage."""

    def __init__(self, name: str, size: Value) -> None:
        super().__init__(name)
        self.size = expression(size)


def expression(value: Value) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, int):
        if not -(2**63) < value < 2**63:
            raise ValueError(f"{value} does not fit an expression's 64 bits")
        return Expr(str(int(value)), operator="unary" if value < 0 else "atom")
    if isinstance(value, str) and value.isidentifier():
        return Expr(value)
    raise TypeError(f"{value!r} is not an integer, an expression or a constant's name")


def to_json(value: Value) -> int | str:
    text = expression(value).text
    return int(text) if text.isdigit() else text


def define(name: str, value: Value) -> Expr:
    """Names a value, so that it is evaluated once and `explain` can show it."""
    return Definition(name, value)


def select(condition: Value, if_true: Value, if_false: Value) -> Expr:
    if isinstance(condition, int):
        return expression(if_true if condition else if_false)
    parts = [expression(value) for value in (condition, if_true, if_false)]
    text = "{} ? {} : {}".format(*(_operand(part, _BINDING["||"]) for part in parts))
    return Expr(text, (named for part in parts for named in part.uses), "?:")


def minimum(first: Value, *rest: Value) -> Expr:
    return reduce(lambda left, right: _call("min", left, right), rest, expression(first))


def maximum(first: Value, *rest: Value) -> Expr:
    return reduce(lambda left, right: _call("max", left, right), rest, expression(first))


def ceil_div(dividend: Value, divisor: Value) -> Expr:
    return _call("ceil_div", dividend, divisor)


def round_up(value: Value, multiple: Value) -> Expr:
    return _call("round_up", value, multiple)


def ceil_log2(value: Value) -> Expr:
    return _call("ceil_log2", value)


def gcd(first: Value, second: Value) -> Expr:
    """It is 0 unless both are positive."""
    return _call("gcd", first, second)


def size_of(element_type: Value) -> Expr:
    """The bytes in one element."""
    return _call("size_of", element_type)


def all_of(first: Value, *rest: Value) -> Expr:
    return reduce(Expr.__and__, rest, expression(first))


def any_of(first: Value, *rest: Value) -> Expr:
    return reduce(Expr.__or__, rest, expression(first))


def one_of(value: Expr, *choices: Value) -> Expr:
    return any_of(*(value == choice for choice in choices))


def _operand(value: Expr, binding: int) -> str:
    return value.text if value._binding >= binding else f"({value})"


def _binary(left_value: Value, operator: str, right_value: Value) -> Expr:
    left, right = expression(left_value), expression(right_value)
    if (operator, right.text) in {("+", "0"), ("-", "0"), ("*", "1"), ("/", "1")}:
        return left
    if (left.text, operator) in {("0", "+"), ("1", "*")}:
        return right
    binding = _BINDING[operator]
    text = f"{_operand(left, binding)} {operator} {_operand(right, binding + 1)}"
    return Expr(text, left.uses + right.uses, operator)


def _call(function: str, *values: Value) -> Expr:
    arguments = [expression(value) for value in values]
    text = f"{function}({', '.join(map(str, arguments))})"
    return Expr(text, (named for argument in arguments for named in argument.uses))
