"""Which of PyTorch's calls were served, which were left to it, and why."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native

# The kinds of value, as in python/native/torch/libtorch.hpp.
_NONE, _TENSOR, _INTEGER, _REAL, _BOOLEAN, _LIST, _TEXT = range(7)
# By PyTorch's own numbers.
_DTYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16",
    23: "float8_e5m2", 24: "float8_e4m3fn", 29: "uint64",
}  # fmt: skip


@dataclass(frozen=True)
class TensorType:
    """All about a tensor but its contents. `misalignment` is in bytes past a multiple of 16."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: str
    misalignment: int

    def __repr__(self) -> str:
        is_contiguous = self.on("meta").is_contiguous()
        strides = "" if is_contiguous else f" by {list(self.strides)}"
        return f"{self.dtype}{list(self.shape)}{strides}"

    def on(self, device: str) -> Tensor:
        """A tensor of this type, holding zeros."""
        dtype = getattr(torch, self.dtype, torch.uint8)
        offset = self.misalignment // dtype.itemsize
        last = sum(
            max(size - 1, 0) * step for size, step in zip(self.shape, self.strides, strict=True)
        )
        memory = torch.zeros(offset + last + 1, dtype=dtype, device=device)
        return memory.as_strided(self.shape, self.strides, offset)


class Calls(NamedTuple):
    """Those of one operator with the same types, shapes and numbers, and the same fate."""

    operator: str
    arguments: tuple[Any, ...]  # Empty if they were not kept.
    served: int
    left: int
    reason: str  # Why they were left.


@dataclass(frozen=True)
class Report:
    calls: tuple[Calls, ...]

    @property
    def served(self) -> int:
        return sum(each.served for each in self.calls)

    @property
    def left(self) -> int:
        return sum(each.left for each in self.calls)

    def __str__(self) -> str:
        """A line for each operator and reason, with its most frequent tensors."""
        groups: dict[tuple[str, str], list[Calls]] = {}
        for each in self.calls:
            groups.setdefault((each.operator, each.reason), []).append(each)
        lines = [f"Warpwright served {self.served} calls, and left {self.left} to PyTorch."]
        for (operator, reason), group in sorted(groups.items()):
            count = sum(each.served + each.left for each in group)
            lines.append(f"{count:8} {operator} " + (f"left: {reason}" if reason else "served"))
            tensors = [repr(each) for each in group[0].arguments if isinstance(each, TensorType)]
            if reason and tensors:
                lines.append(f"{'':8}   such as {', '.join(tensors[:3])}")
        return "\n".join(lines)


on_clear: list[Callable[[Report], None]] = []  # These are given what is about to be forgotten.


def report(*, clear: bool = False) -> Report:
    """The calls, of any thread, that reached us since the last `clear`, the most frequent first."""
    counts: Counter[tuple[str, tuple[Any, ...], str]] = Counter()
    for operator, words, reason, count in _native.served_calls(clear):
        counts[operator, tuple(_values(iter(words))), reason] += count
    calls = (
        Calls(operator, arguments, 0 if reason else count, count if reason else 0, reason)
        for (operator, arguments, reason), count in counts.items()
    )
    # They arrive in the order of a hash of addresses, which differs from run to run.
    found = Report(tuple(sorted(calls, key=lambda each: (-each.served - each.left, repr(each)))))
    for listener in on_clear if clear else ():
        listener(found)
    return found


def _values(words: Iterator[int]) -> Iterator[Any]:
    """Reads what Signature::add() of python/native/torch/memo.cpp wrote."""
    for kind in words:
        if kind == _NONE:
            yield None
        elif kind == _TENSOR:
            dtype, device, _, misalignment, rank = islice(words, 5)
            shape, strides = tuple(islice(words, rank)), tuple(islice(words, rank))
            place = "cpu" if device < 0 else f"cuda:{device}"
            yield TensorType(_DTYPES.get(dtype, "other"), shape, strides, place, misalignment)
        elif kind == _REAL:
            yield struct.unpack("d", struct.pack("q", next(words)))[0]
        elif kind == _LIST:
            yield tuple(islice(_values(words), next(words)))
        elif kind == _TEXT:
            yield bytes(byte % 256 for byte in islice(words, next(words))).decode()
        else:
            yield bool(next(words)) if kind == _BOOLEAN else next(words)
