"""Lazy expressions on tensors."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

Value: TypeAlias = "Lazy | float | np.number[Any]"


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def build(self: Any, other: Any) -> Any:
        if not isinstance(other, _VALUE_TYPES):
            return NotImplemented
        return OpTreeNode(name, *((other, self) if reflected else (self, other)))

    return build


class Lazy:
    """Has operators that build a tree."""

    __array_ufunc__ = None  # So that a NumPy scalar on the left leaves the operator to us.

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __hash__ = object.__hash__

    def __abs__(self) -> "OpTreeNode":
        return OpTreeNode("absolute", self)

    def __neg__(self) -> "OpTreeNode":
        return OpTreeNode("negative", self)


_VALUE_TYPES = (Lazy, int, float, np.integer, np.floating, np.bool_)


class OpTreeNode(Lazy):
    """An operation, which runs when it is assigned to a tensor."""

    def __init__(self, op: str, *arguments: Value, axis: int | None = None) -> None:
        for argument in arguments:
            require_value(op, argument)
        self.op = op
        self.arguments = arguments
        self.axis = axis

    def __repr__(self) -> str:
        axis = [] if self.axis is None else [f"axis={self.axis}"]
        return f"{self.op}({', '.join([*map(repr, self.arguments), *axis])})"

    def __bool__(self) -> NoReturn:
        raise TypeError("an op tree has no value until it is assigned to a tensor")


def require_value(user: str, value: object) -> None:
    if not isinstance(value, _VALUE_TYPES):
        raise TypeError(f"{user} takes tensors, op trees and numbers, not a {type(value).__name__}")
