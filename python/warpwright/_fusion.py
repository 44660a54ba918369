"""Fused expressions."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from . import _libraries, _native
from ._types import SHORT_NAMES, AnyArray, Stream

_DRAWS = re.compile(r"\b(uniform|rand|normal|dropout|stochastic_round)\s*\(")


def evaluate(
    expression: str,
    /,
    *,
    random_seed: int | None = None,
    random_offset: int | AnyArray = 0,
    stream: Stream = None,
    **operands: AnyArray | float,
) -> Any:
    """Runs an expression such as "a * b + tanh(a)" as one kernel, and returns its last value.

    The operands are arrays and numbers. The arrays that the text assigns to are written in place,
    and a last statement that names none assigns to `out`. If the last statement's array is not
    among the operands, it is allocated. Python's numbers adapt to the arrays that they meet, and
    NumPy's keep their type.

    Random numbers depend on the seed, the offset and the element's position. Without a seed each
    call gets a new one, which on PyTorch's tensors follows torch.manual_seed(). An offset of one
    64-bit integer in an array is read on the device.
    """
    assigned, last, draws = _survey(expression)
    if random_seed is None and not draws:
        random_seed = 0  # PyTorch's generator is left as it is.
    call = _native.Call(stream)
    result = (
        operands.pop(last) if last in operands and operands[last] is None else operands.get(last)
    )
    bound: dict[str, _native.View | float] = {}
    for name, value in operands.items():
        if _libraries.is_number(value):
            if isinstance(value, bool | np.generic):
                expression = _with_type(expression, name, np.result_type(value))
            bound[name] = _number(name, value)
        else:
            bound[name] = (call.output if name in assigned else call.input)(name, value)
    allocates = result is None
    if allocates:
        result = call.allocate(*_native.infer(expression, bound, last))
        bound[last] = call.output(last, result)
    _native.evaluate(call, expression, bound, random_seed, random_offset)
    return call.deliver(result) if allocates else result


def _number(name: str, value: Any) -> float:
    if not isinstance(value, int | np.integer | np.bool_):
        return float(value)
    if isinstance(value, np.uint64):
        return int(value.view(np.int64))
    if not -(1 << 63) <= int(value) < 1 << 63:
        raise OverflowError(f"{name} is {value}, which does not fit in int64")
    return int(value)


@lru_cache(maxsize=4096)
def _with_type(expression: str, name: str, kind: np.dtype[Any]) -> str:
    """The C API's scalars have no type of their own, so a cast goes around each use."""
    dtype = kind.name
    if SHORT_NAMES.get(dtype, "e").startswith("e"):
        raise TypeError(f"{name} has the type {dtype}, which expressions do not have")
    cast = r"u64(i64(\g<0>))" if dtype == "uint64" else rf"{SHORT_NAMES[dtype]}(\g<0>)"
    is_read = r"(?![ \t]*(\(|=(?!=)))"  # It is not called or assigned to, nor a keyword.
    return re.sub(rf"(?<![\w.]){re.escape(name)}\b{is_read}", cast, expression)


@lru_cache(maxsize=4096)
def _survey(expression: str) -> tuple[frozenset[str], str, bool]:
    """The names that are assigned to, the last, and whether it draws random numbers.

    The runtime reports any fault of syntax.
    """
    text, nested = re.sub(r"#.*", "", expression), 1
    draws = _DRAWS.search(text) is not None
    while nested:
        text, nested = re.subn(r"\([^()]*\)", "[]", text)
    statements = [part for part in re.split(r"[;\n]", text) if part.strip()]
    targets = [re.match(r"\s*(\w+)\s*=(?!=)", statement) for statement in statements]
    names = [target[1] if target else "out" for target in targets] or ["out"]
    return frozenset(names), names[-1], draws
