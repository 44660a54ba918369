"""The expression compiler, libwarpwright_fusion.so (see lib/fusion/compiler_entry.hpp)."""

import ctypes
import functools
import re
from collections.abc import Mapping
from pathlib import Path

_LIBRARY = "libwarpwright_fusion.so"
_Reply = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


class ExpressionError(ValueError):
    """The message points at the column, where there is one."""


@functools.cache
def _library_path() -> str:
    """This package is in <prefix>/share/warpwright, or else in the source tree."""
    data = Path(__file__).absolute().parents[2]
    for prefix in (data.parent.parent, data / "build"):
        for pattern in ("lib*", "lib/*"):
            if found := sorted(prefix.glob(f"{pattern}/{_LIBRARY}")):
                return str(found[0])
    return _LIBRARY


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_library_path())
    except OSError as error:
        raise ExpressionError(f"expressions need Warpwright's {_LIBRARY}: {error}") from error


def files_used() -> list[Path]:
    """The compiler, if what was generated depends on it."""
    path = Path(_library_path())
    return [path] if _library.cache_info().currsize and path.is_absolute() else []


@functools.cache
def ask(*words: str) -> str:
    if any("\0" in word for word in words):
        raise ExpressionError("an expression cannot hold a zero byte")
    replies: list[bytes] = []
    status = _library().warpwright_fusion_compile(
        (ctypes.c_char_p * len(words))(*(word.encode() for word in words)),
        ctypes.c_size_t(len(words)),
        _Reply(lambda data, size, _: replies.append(ctypes.string_at(data, size))),
        None,
    )
    reply = replies[0].decode(errors="replace")
    if status != 0:
        raise ExpressionError(reply)
    return reply


def inline_ptx(expression: str, inputs: Mapping[str, str], result: str, half: bool = False) -> str:
    """A block of PTX that computes one element of an element-wise expression.

    `inputs` gives the .f32 register of each name, and `result` may be one of them. The value is the
    expression's last, or what it assigns to `out`. With `half`, it need only be good to 16 bits.
    """
    operands = " ".join(f"{name}:f32" for name in (*inputs, "out"))
    block = ask("inline", expression, operands, "relaxed" if half else "by_type")
    registers = {**inputs, "out": result}
    return re.sub(r"\{\{(\w+)\}\}", lambda name: registers[name[1]], block)
