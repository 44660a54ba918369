"""Makes a CUDA C++ kernel self-contained: its macros, its headers and the check of its step."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .arguments import Argument, Arguments
from .errors import InputError
from .family import Kernel
from .lines import Line
from .render import TEMPLATES
from .signature import Signature

_INCLUDE = re.compile(r'(\s*#\s*include\s*)([<"])([^>"]+)')
_TOKEN = re.compile(
    r"//(?:\\\n|[^\n])*|/\*.*?\*/|"  # Comments, then literals and spaces.
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|[ \t]+""",
    re.DOTALL,
)
_PARAMETERS = TEMPLATES / "generated/parameters.cuh"
_PARAMETER_TYPES = {
    "ptr": "void*",
    "u32": "unsigned",
    "i32": "int",
    "u64": "unsigned long",
    "i64": "long",
    "f32": "float",
    "tensor_map": "const __grid_constant__ warpwright_launch::TensorMap",
}
_C_TYPES = {
    "ptr": "a pointer",
    "u32": "an unsigned int",
    "i32": "an int",
    "u64": "a 64-bit integer",
    "i64": "a 64-bit integer",
    "f32": "a float",
    "tensor_map": "a CUtensorMap",
}


@dataclass(frozen=True)
class Header:
    file: Path
    text: str


@cache  # Most kernels share their headers.
def code_only(text: str) -> str:
    """Without comments, indentation and blank lines."""
    lines = map(str.strip, without_comments(without_comments(text)).split("\n"))
    return "\n".join(filter(None, lines))


def without_comments(text: str) -> str:
    """Every line keeps its number."""

    def kept(token: re.Match[str]) -> str:
        return " " + "\n" * token[0].count("\n") if token[0][0] in "/ \t" else token[0]

    return _TOKEN.sub(kept, text)


class CudaSource:
    def __init__(
        self,
        kernel: Kernel,
        signature: Signature,
        arguments: Arguments,
        lines: Sequence[Line],
        folders: Sequence[Path],
    ) -> None:
        self._folders = folders
        # By the name that includes each. The compiler gets a copy of these and no other file of
        # the user's, so nothing that a kernel depends on can be missing from its hash.
        self.headers: dict[str, Header] = {}
        body = [self._with_header(line) for line in lines]
        texts = [*(line.text for line in body), *(header.text for header in self.headers.values())]
        macros = {"KERNEL": kernel.name}
        if any("KERNEL_PARAMETERS" in text for text in texts):
            macros |= {
                "KERNEL_PARAMETERS": _parameters(signature),
                "KERNEL_ARGUMENTS": _struct(arguments),
            }
        if kernel.template.endswith(".cu"):
            macros |= _macros(kernel.context)
        defines = [f"#define {name} {value}" for name, value in macros.items()]
        entry = kernel.entry or kernel.name
        checks = _checks(entry, signature, _place_of(entry, body))
        parts = [_PARAMETERS.read_text(), *defines, *with_places(body), *checks]
        self.text = "".join(f"{part}\n" for part in parts)
        own = "\n".join([*defines, *(line.text for line in body), entry])
        files = [own, *(header.text for header in self.headers.values())]
        self.code = "\n".join(filter(None, map(code_only, files)))

    def _with_header(self, line: Line) -> Line:
        """The source leaves its folder, so it names each header from the top."""
        include = _INCLUDE.match(line.text)
        name = include and self._gather(include, line)
        if not include or not name:
            return line
        return line._replace(text=include[1] + include[2] + name + line.text[include.end() :])

    def _gather(self, include: re.Match[str], line: Line) -> str | None:
        """None for a header that is not ours, which the compiler then finds or reports."""
        beside = [posixpath.join(posixpath.dirname(line.file), include[3])]
        for name in map(posixpath.normpath, [*beside * (include[2] == '"'), include[3]]):
            file = next((f / name for f in self._folders if (f / name).is_file()), None)
            if file is None:
                continue
            if name.startswith(("/", "../")):
                raise InputError(
                    line.place,
                    f"'{include[3]}' is outside the family folders and the include folders",
                    "add its folder to the spec's 'include_folders', and name it from there",
                )
            if name not in self.headers:
                self.headers[name] = Header(file, file.read_text("utf-8-sig", errors="replace"))
                self._gather_includes_of(name)
            return name
        return None

    def _gather_includes_of(self, name: str) -> None:
        for number, include in _includes(self.headers[name].text):
            self._gather(include, Line(include.string, name, number))


@cache
def _includes(text: str) -> list[tuple[int, re.Match[str]]]:
    """Each #include, after the number of its line."""
    numbered = enumerate(without_comments(text).split("\n"), 1)
    return [(number, include) for number, line in numbered if (include := _INCLUDE.match(line))]


def _macros(context: Mapping[str, object]) -> dict[str, str]:
    for name, value in context.items():
        if not isinstance(value, int | float | str):
            raise TypeError(
                f"'{name}' is {value!r}, but in a .cu file the context becomes macros, so it holds "
                "only numbers, booleans and text; a .cu.j2 template takes any value"
            )
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in context.items()}


def _parameters(signature: Signature) -> str:
    listed = signature.arguments.items()
    return ", ".join(f"{_PARAMETER_TYPES[kind]} argument_{name}" for name, kind in listed)


def _struct(arguments: Arguments, prefix: str = "argument_") -> str:
    """Converts to any struct that has just these members, in this order. See parameters.cuh."""

    def member(name: str, value: Argument | Arguments) -> str:
        if not isinstance(value, Argument):
            return _struct(value, f"{prefix}{name}_")
        if value.type in ("ptr", "tensor_map"):
            return f"warpwright_launch::Pointer{{{'&' * (value.type != 'ptr')}{prefix}{name}}}"
        return prefix + name

    members = ", ".join(f".{name} = {member(name, value)}" for name, value in arguments.items())
    make = f"[&]<class {prefix}T>({prefix}T*) {{ return {prefix}T{{{members}}}; }}"
    return f"warpwright_launch::members<{len(arguments)}>({make})"


def with_places(lines: Sequence[Line]) -> Iterator[str]:
    expected, is_continued = ("", 0), False
    for text, file, number in lines:
        if (file, number) != expected and not is_continued:
            yield f'#line {number} "{file}"'
            expected = (file, number)
        yield text
        expected, is_continued = (expected[0], expected[1] + 1), text.endswith("\\")


def _place_of(entry: str, lines: Sequence[Line]) -> Line:
    name = entry.partition("<")[0].rpartition("::")[2].strip()
    declaration = re.compile(rf"\b(KERNEL|{re.escape(name)})\s*\(")
    return next((line for line in lines if declaration.search(line.text)), lines[-1])


def _checks(entry: str, signature: Signature, declaration: Line) -> Iterator[str]:
    """Instantiates the kernel, and has the compiler compare its parameters with the arguments."""
    place = f'#line {declaration.number} "{declaration.file}"\n'
    parameters = "warpwright_launch::Parameters<decltype(warpwright_entry)>"
    count = len(signature.arguments)
    yield f"{place}__device__ auto warpwright_entry = &{entry};"
    message = f"the kernel does not take the {count} arguments of its step: {signature.listed}"
    yield f'{place}static_assert({parameters}::count == {count}, "{message}");'
    for index, (name, kind) in enumerate(signature.arguments.items()):
        test = f"{parameters}::accepts({index}, warpwright_launch::{kind}_argument)"
        message = (
            f"the step passes '{name}' as {kind}, "
            f"but the kernel's parameter {index + 1} is not {_C_TYPES[kind]}"
        )
        yield f'{place}static_assert({test}, "{message}");'
