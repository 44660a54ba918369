"""Checks that a SASS or PTX kernel takes its step's arguments. nvcc does so for CUDA C++."""

import re
from collections.abc import Sequence

from .errors import InputError
from .lines import Line
from .signature import Signature

# The parameter types, of either language, that hold each type of argument.
_ACCEPTED = {
    "ptr": ("ptr", "u64", "i64", "s64", "b64"),
    "u64": ("u64", "i64", "s64", "b64"),
    "i64": ("u64", "i64", "s64", "b64"),
    "u32": ("u32", "i32", "s32", "b32"),
    "i32": ("u32", "i32", "s32", "b32"),
    "f32": ("f32", "b32"),
    "tensor_map": ("tensor_map", "b8[128]", "u8[128]"),
}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def check_parameters(signature: Signature, lines: Sequence[Line]) -> None:
    text = "\n".join(line.text for line in lines)
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    is_sass = signature.language == "sass"
    directive = ".kernel" if is_sass else ".entry"
    start = re.search(rf"\{directive}\s+{signature.name}\b", text)
    if not start:
        raise InputError(
            lines[-1].file,
            f"there is no '{directive} {signature.name}'",
            f"{{{{ kernel.{'header' if is_sass else 'entry'} }}}} writes it, with its parameters",
        )
    place = lines[text.count("\n", 0, start.start())].place
    parameters = (_sass_parameters if is_sass else _ptx_parameters)(text[start.end() :])
    note = f"the step passes {signature.listed}"
    if len(parameters) != len(signature.arguments):
        listed = ", ".join(f"{name}: {kind}" for name, kind in parameters)
        message = (
            f"the kernel {signature.name} has {len(parameters)} parameters, "
            f"but its step passes {len(signature.arguments)} arguments"
        )
        raise InputError(place, message, f"the kernel takes ({listed})", note)
    pairs = zip(signature.arguments.items(), parameters, strict=True)
    for (argument, given), (name, kind) in pairs:
        if kind not in _ACCEPTED[given]:
            message = (
                f"the step passes '{argument}' as {given}, but the parameter '{name}' is {kind}"
            )
            raise InputError(place, message, note)


def _sass_parameters(text: str) -> list[tuple[str, str]]:
    kernel = re.split(r"\.kernel\b", text, maxsplit=1)[0]
    declarations = " ".join(re.findall(r"\.param\b((?:,\s*|[^\n])*)", kernel))
    return re.findall(r"(\w+)\s*:\s*([\w\[\]]+)", declarations)


def _ptx_parameters(text: str) -> list[tuple[str, str]]:
    listed = re.match(r"\s*\(([^)]*)\)", text)
    declaration = r"\.([usbf]\d+)\b[^,]*?([\w$%]+)\s*(\[\d+\])?\s*(?:,|$)"
    found = re.findall(declaration, listed[1] if listed else "")
    return [(name, kind + length) for kind, name, length in found]
