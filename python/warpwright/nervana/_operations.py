"""NervanaGPU's element-wise operations and reductions. Each gives a tree, or fills `out`."""

from typing import Any, TypeAlias

from ._tensor import GPUTensor
from ._tree import OpTreeNode, Value

Out: TypeAlias = GPUTensor | None
Result: TypeAlias = GPUTensor | OpTreeNode


def _build(op: str, out: Out, *arguments: Value, axis: int | None = None) -> Result:
    node = OpTreeNode(op, *arguments, axis=axis)
    return node if out is None else out.copy(node)


class _Unary:
    def __init__(self, op: str) -> None:
        self.op = op

    def __call__(self, a: Value, out: Out = None) -> Result:
        return _build(self.op, out, a)


class _Binary:
    def __init__(self, op: str) -> None:
        self.op = op

    def __call__(self, a: Value, b: Value, out: Out = None) -> Result:
        return _build(self.op, out, a, b)


class _Reduction:
    def __init__(self, op: str) -> None:
        self.op = op

    def __call__(
        self,
        a: Value,
        axis: int | None = None,
        partial: Out = None,
        out: Out = None,
        keepdims: bool = True,
    ) -> Result:
        """`partial` is not needed, and the reduced axis is always kept."""
        return _build(self.op, out, a, axis=axis)


class Operations:
    add, subtract, multiply = _Binary("add"), _Binary("subtract"), _Binary("multiply")
    divide = true_divide = _Binary("divide")
    power, maximum, minimum = _Binary("power"), _Binary("maximum"), _Binary("minimum")
    equal, not_equal = _Binary("equal"), _Binary("not_equal")
    less, less_equal = _Binary("less"), _Binary("less_equal")
    greater, greater_equal = _Binary("greater"), _Binary("greater_equal")

    reciprocal, negative, sgn = _Unary("reciprocal"), _Unary("negative"), _Unary("sgn")
    absolute = fabs = _Unary("absolute")
    sqrt, square, finite = _Unary("sqrt"), _Unary("square"), _Unary("finite")
    exp, exp2, log, log2 = _Unary("exp"), _Unary("exp2"), _Unary("log"), _Unary("log2")
    sig, sig2, tanh, tanh2 = _Unary("sig"), _Unary("sig2"), _Unary("tanh"), _Unary("tanh2")

    sum, max, min = _Reduction("sum"), _Reduction("max"), _Reduction("min")
    mean, var, std = _Reduction("mean"), _Reduction("var"), _Reduction("std")

    def argmax(self, a: Value, axis: int = 1, out: Out = None, keepdims: bool = True) -> Result:
        return _build("argmax", out, a, axis=axis)

    def argmin(self, a: Value, axis: int = 1, out: Out = None, keepdims: bool = True) -> Result:
        return _build("argmin", out, a, axis=axis)

    def clip(self, a: Value, a_min: Value, a_max: Value, out: Out = None) -> Result:
        return _build("clip", out, a, a_min, a_max)

    def take(self, a: GPUTensor, indices: Any, axis: int, out: Out = None) -> GPUTensor:
        return a.take(indices, axis, out)

    def onehot(self, indices: GPUTensor, axis: int, out: Out = None) -> Result:
        if not isinstance(indices, GPUTensor):
            raise TypeError(f"indices is a {type(indices).__name__}, but it must be a tensor")
        return _build("onehot", out, indices, axis=axis)

    def rand(self, out: Out = None) -> Result:
        return _build("rand", out)

    def dropout(self, keep: float = 0.5, out: Out = None) -> Result:
        return _build("dropout", out, keep)
