"""Writes an op tree in the language of evaluate().

As in nervanagpu, arithmetic is in float32, whatever the tensors hold. But what involves only
integers is exact: it stays in int64, or from a product on in float64, which cannot wrap around.
The 0 or 1 of a comparison or a mask counts as an integer.
"""

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from .._array import Array
from ._tree import Lazy, OpTreeNode, Value

if TYPE_CHECKING:
    from ._tensor import GPUTensor

_REDUCTIONS = {"sum", "max", "min", "mean", "var", "std", "argmax", "argmin"}
_PREDICATES = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "finite"}
_KEEP_INTEGERS = {
    *("add", "subtract", "multiply", "maximum", "minimum", "clip", "negative", "absolute"),
    *("square", "sum", "max", "min", "argmax", "argmin", *_PREDICATES),
}
_MOST_KEPT_BITS = {"float16": 10, "float32": 15}


class _Term(NamedTuple):
    text: str
    is_integer: bool

    def real(self) -> str:
        return f"f32({self.text})" if self.is_integer else self.text


class Translation:
    """The `text` and `operands` that assign a value to a tensor."""

    def __init__(self, out: "GPUTensor", value: Value) -> None:
        self.operands: dict[str, Array | float] = {}
        self._statements: list[str] = []
        self._terms: dict[int, _Term] = {}
        self._needs_axes = False

        stored = _stored(self._term(value), out)
        if out.take_array is not None:
            stored = f"scatter({stored}, {self._indices(*out.take_array)})"
        self.operands["out"] = out.array
        self.text = "; ".join([*self._statements, f"out = {stored}"])
        if not self._needs_axes:
            self._match_shapes(out.array)

    def reads(self, array: Array) -> bool:
        inputs = (each for name, each in self.operands.items() if name != "out")
        return any(isinstance(each, Array) and each.address == array.address for each in inputs)

    def _match_shapes(self, out: Array) -> None:
        """Dense element-wise work goes by the count of elements alone."""
        arrays = {name: each for name, each in self.operands.items() if isinstance(each, Array)}
        if all(each.shape == out.shape for each in arrays.values()):
            return
        if all(each.size == out.size and each.is_contiguous for each in arrays.values()):
            self.operands.update({name: each.reshape(out.size) for name, each in arrays.items()})

    def _bind(self, operand: Array | float) -> str:
        name = f"x{len(self.operands)}"
        self.operands[name] = operand
        return name

    def _indices(self, indices: "GPUTensor", axis: int | None) -> str:
        self._needs_axes = True
        return f"{self._bind(indices.as_indices())}, axis={axis}"

    def _term(self, value: Value) -> _Term:
        if not isinstance(value, Lazy):
            if isinstance(value, int | np.integer | np.bool_) and abs(int(value)) <= 1 << 53:
                return _Term(f"i64({self._bind(int(value))})", True)
            return _Term(f"f32({self._bind(float(value))})", False)
        if id(value) not in self._terms:
            term = (
                self._node(value)
                if isinstance(value, OpTreeNode)
                else self._tensor(cast("GPUTensor", value))
            )
            name = f"v{len(self._statements)}"
            self._statements.append(f"{name} = {term.text}")
            self._terms[id(value)] = _Term(name, term.is_integer)
        return self._terms[id(value)]

    def _tensor(self, tensor: "GPUTensor") -> _Term:
        text = self._bind(tensor.array)
        if tensor.take_array is not None:
            text = f"take({text}, {self._indices(*tensor.take_array)})"
        is_integer = tensor.dtype.kind != "f"
        return _Term(f"{'i64' if is_integer else 'f32'}({text})", is_integer)

    def _node(self, node: OpTreeNode) -> _Term:
        op, arguments = node.op, node.arguments
        if op == "onehot":
            indices = cast("GPUTensor", arguments[0])
            return _Term(f"i64(onehot({self._indices(indices, node.axis)}))", True)
        if op == "power" and type(arguments[1]) is int and 1 <= arguments[1] <= 4:
            base = self._term(arguments[0])
            text = f"f64({base.text})" if base.is_integer else base.text
            return _Term(f"{text} ** {arguments[1]}", base.is_integer)

        terms = [self._term(argument) for argument in arguments]
        is_integer = op in _KEEP_INTEGERS and all(term.is_integer for term in terms)
        texts = [term.text if is_integer else term.real() for term in terms]
        if is_integer and op in ("multiply", "square"):
            texts = [f"f64({text})" for text in texts]
        if op == "sgn":  # The sign bit, so that of +0 it is 1.
            return _Term("i64(where(({0} < 0) | (1 / {0} < 0), -1, 1))".format(*texts), True)
        if op in _REDUCTIONS:
            self._needs_axes = True
            texts.append(f"axis={node.axis}")
        text = f"{op}({', '.join(texts)})"
        if op in _PREDICATES or op == "dropout":
            return _Term(f"i64({text})", True)
        return _Term(text, is_integer or op in ("argmax", "argmin"))


def _stored(term: _Term, out: "GPUTensor") -> str:
    if out.dtype.kind == "f":
        if not out.rounding:
            return term.real()
        bits = min(out.rounding, _MOST_KEPT_BITS[out.dtype.name])
        return f"stochastic_round({term.real()}, f{8 * out.dtype.itemsize}, bits={bits})"
    text = term.text
    if not term.is_integer:
        text = f"clip({text}, -5e9, 5e9)"
        if out.rounding and out.dtype.kind == "i":
            text = f"i64(floor({text})) + (uniform() < {text} - floor({text}))"
        else:
            text = f"i64(rint({text}))"
    limits = np.iinfo(out.dtype)
    return f"clip({text}, {limits.min}, {limits.max})"
