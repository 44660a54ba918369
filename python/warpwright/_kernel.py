"""Launches compiled kernels on the caller's arrays."""

import math
import operator
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from . import _libraries, _native
from ._types import Stream

Format: TypeAlias = Literal["cubin", "ptx", "fatbin"]
Dimensions: TypeAlias = int | Sequence[int]

_FLOAT_CODES = {"f16": "e", "f32": "f", "f64": "d"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # As the source has it, such as "ptr", "s32" or "b8".
    size: int  # In bytes.


@dataclass(frozen=True, eq=False)
class Module(Mapping[str, "Kernel"]):
    """The result of compile(): an image, and a mapping from names to its kernels."""

    image: bytes = field(repr=False)
    format: Format
    target: str
    signatures: Mapping[str, Sequence[Parameter]]
    was_cached: bool

    def __getitem__(self, name: str) -> "Kernel":
        if name in self.signatures:
            return Kernel(self, name)
        # A C++ function's symbol has each part of its name after that part's length.
        parts = "".join(f"{len(part)}{part}" for part in name.split("::"))
        mangled = re.compile(
            f"_ZN{re.escape(parts)}[EI]" if "::" in name else f"_Z{re.escape(parts)}"
        )
        found = [symbol for symbol in self.signatures if mangled.match(symbol)]
        if len(found) > 1:
            raise KeyError(f"'{name}' is several kernels, so name one of {', '.join(found)}")
        if not found:
            raise KeyError(f"there is no kernel '{name}', only {', '.join(self.signatures)}")
        return Kernel(self, found[0])

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)

    @cached_property
    def _loaded(self) -> _native.Image:
        return _native.Image(self.image)


@dataclass(frozen=True)
class Kernel:
    module: Module
    name: str

    def __call__(
        self,
        *arguments: Any,
        grid: Dimensions,
        block: Dimensions,
        cluster: Dimensions | None = None,
        shared_bytes: int = 0,
        stream: Stream = None,
    ) -> None:
        """Launches on the arrays' device and stream.

        An array becomes its address and None a null one, a number is converted to the parameter's
        type, and bytes are passed as they are.
        """
        parameters = self.module.signatures[self.name]
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(f"{self.name} takes ({names}), but got {len(arguments)} arguments")
        if shared_bytes < 0:
            raise ValueError(f"shared_bytes is {shared_bytes}, but it cannot be negative")
        call = _native.Call(stream)
        packed = [_pack(call, *pair) for pair in zip(parameters, arguments, strict=True)]
        sizes = _three("grid", grid), _three("block", block)
        clustered = None if cluster is None else _three("cluster", cluster)
        self.module._loaded.launch(call, self.name, packed, *sizes, clustered, shared_bytes)


def _three(name: str, given: Dimensions) -> tuple[int, ...]:
    values = tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))
    if not 1 <= len(values) <= 3 or not all(0 < value < 1 << 31 for value in values):
        raise ValueError(f"{name} is {given}, but it must be 1 to 3 positive integers")
    return (*values, 1, 1)[:3]


def _pack(call: _native.Call, parameter: Parameter, value: Any) -> bytes:
    name, kind, size = parameter.name, parameter.type, parameter.size
    if isinstance(value, bytes | bytearray):
        if len(value) != size:
            raise ValueError(f"{name} is {len(value)} bytes, but the kernel takes {size}")
        return bytes(value)
    if not _libraries.is_number(value):
        if kind not in ("ptr", "u64", "b64"):
            raise TypeError(f"{name} is a {type(value).__name__}, but the kernel takes {kind}")
        return struct.pack("<Q", 0 if value is None else call.argument(name, value).address)
    if kind in _FLOAT_CODES:
        return struct.pack(f"<{_FLOAT_CODES[kind]}", value)
    if not hasattr(value, "__index__") or size > 8:
        raise TypeError(f"{name} is {value!r}, but the kernel takes {kind}, of {size} bytes")
    # Compilers declare a signed parameter as u32 or b32, so either range must fit.
    bits = 8 * size
    if not -(1 << bits - 1) <= value < 1 << bits - (kind[0] in "is"):
        raise OverflowError(f"{name} is {value}, which does not fit in {kind}")
    return (int(value) % (1 << bits)).to_bytes(size, "little")


def read_signatures(source: str, language: str) -> dict[str, list[Parameter]]:
    code = _COMMENT.sub("", source)
    if language == "ptx":
        entries = re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?", code)
        return {name: _ptx_parameters(text) for name, text in entries}
    parts = re.split(r"^\s*\.kernel\s+(\S+)", code, flags=re.MULTILINE)
    return dict(zip(parts[1::2], map(_sass_parameters, parts[2::2]), strict=True))


def _ptx_parameters(text: str) -> list[Parameter]:
    pattern = r"\.([busf](8|16|32|64))\b[^,]*?([\w$%]+)\s*((?:\[\s*\d+\s*\])*)\s*(?:,|$)"
    parameters = []
    for kind, bits, name, extents in re.findall(pattern, text):
        count = math.prod(map(int, re.findall(r"\d+", extents)))
        parameters.append(Parameter(name, kind + extents, int(bits) // 8 * count))
    return parameters


def _sass_parameters(text: str) -> list[Parameter]:
    declared = ",".join(re.findall(r"^\s*\.param\s+(.*)", text, flags=re.MULTILINE))
    parameters = []
    for name, kind, count in re.findall(r"(\w+)\s*:\s*(\w+)\s*(?:\[\s*(\w+)\s*\])?", declared):
        if count:
            size = int(count, 0)
        else:
            size = {"ptr": 8, "tensor_map": 128}.get(kind) or int(kind[1:]) // 8
        parameters.append(Parameter(name, kind, size))
    return parameters
