"""Reads a spec, and those it includes, into the combinations of values that it asks for."""

import glob
import os
import re
import tomllib
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import limits
from .cuda_options import CudaOptions, check_flags
from .errors import InputError, suggest
from .targets import DEFAULT_ARCHITECTURES, Architectures

VERSION = 1
_TABLES = ("variants", "expressions", "epilogues")
_PATHS = ("include", "family_folders", "include_folders", "tuning")
_KEYS = ("version", "name", "architectures", "cuda_flags", *_PATHS, *_TABLES)


@dataclass(frozen=True)
class Table:
    """A TOML table that knows where its keys are, which tomllib does not record."""

    file: Path
    values: dict[str, object]
    lines: list[str]
    first_line: int = 1
    cuda: CudaOptions = CudaOptions()  # Of its file, for a [[variants]] table.

    def place(self, key: str = "") -> str:
        assignment = re.compile(rf"""^[^#]*?(?<!\w)["']?{re.escape(key)}["']?\s*[=\]]""")
        offsets = (index for index, line in enumerate(self.lines) if assignment.match(line))
        return f"{self.file}:{self.first_line + (next(offsets, 0) if key else 0)}"

    def error(self, key: str, message: str, *notes: str) -> InputError:
        return InputError(self.place(key), message, *notes)

    def strings(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise self.error(key, f"'{key}' is {value!r}, but must be a list of strings")
        return [str(item) for item in values]

    def paths(self, key: str) -> list[Path]:
        """Paths relative to the file. A pattern may match nothing; a plain path must exist."""
        paths = []
        for pattern in self.strings(key):
            matches = sorted(glob.glob(pattern, root_dir=self.file.parent))
            if not matches and glob.escape(pattern) == pattern:
                raise self.error(key, f"'{self.file.parent / pattern}' does not exist")
            paths += [self.file.parent / match for match in matches]
        return paths


@dataclass
class Spec:
    name: str
    architectures: Architectures
    files: list[Path] = field(default_factory=list)
    family_folders: list[Path] = field(default_factory=list)
    tuning: list[Path] = field(default_factory=list)
    groups: list[Table] = field(default_factory=list)  # The [[variants]] tables.
    expressions: list[Table] = field(default_factory=list)
    epilogues: list[Table] = field(default_factory=list)


def read_spec(file: Path) -> Spec:
    """The name and architectures are the outermost file's; all else adds up across includes."""
    top = _read_table(file)
    name = top.values.get("name", re.sub(r"\W|^(?=\d)", "_", file.stem, flags=re.ASCII))
    if not isinstance(name, str) or not is_c_name(name):
        raise top.error("name", f"the name {name!r} is not a C identifier, such as 'mykernels'")
    try:
        architectures = Architectures.parse(top.strings("architectures") or DEFAULT_ARCHITECTURES)
    except ValueError as error:
        raise top.error("architectures", str(error)) from error

    spec = Spec(name, architectures)
    _gather(top, spec)
    if not spec.groups and not spec.expressions:
        raise top.error("", "the spec lists no variants", "add a [[variants]] table with a family")
    return spec


def is_c_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _gather(top: Table, spec: Spec, depth: int = 0) -> None:
    if depth > limits.DEPTH:
        raise top.error("", f"includes are nested deeper than the limit of {limits.DEPTH}")
    spec.files.append(top.file.resolve())
    spec.family_folders += [folder.resolve() for folder in top.paths("family_folders")]
    spec.tuning += top.paths("tuning")
    for file in top.paths("include"):
        if file.resolve() not in spec.files:
            _gather(_read_table(Path(os.path.normpath(file))), spec, depth + 1)
    cuda = _cuda_options(top)
    spec.groups += [replace(group, cuda=cuda) for group in _tables(top, "variants")]
    spec.expressions += _tables(top, "expressions")
    spec.epilogues += _tables(top, "epilogues")


def _cuda_options(top: Table) -> CudaOptions:
    flags = top.strings("cuda_flags")
    try:
        check_flags(flags)
    except ValueError as error:
        raise top.error("cuda_flags", str(error)) from error
    folders = (folder.resolve() for folder in top.paths("include_folders"))
    return CudaOptions(tuple(folders), tuple(flags))


def _tables(top: Table, key: str) -> list[Table]:
    tables = top.values.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise top.error(key, f"'{key}' must be written as [[{key}]] tables")
    header = re.compile(rf"\s*\[\[\s*{key}\s*\]\]")
    starts = [index for index, line in enumerate(top.lines) if header.match(line)]
    if len(starts) != len(tables):  # Written inline, so the whole file is searched for a key.
        return [Table(top.file, table, top.lines) for table in tables]
    ends = [*starts[1:], len(top.lines)]
    return [
        Table(top.file, table, top.lines[start:end], start + 1)
        for table, start, end in zip(tables, starts, ends, strict=False)
    ]


def _read_table(file: Path) -> Table:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(limits.SPEC_BYTES + 1)
        if len(text) > limits.SPEC_BYTES:
            raise InputError(str(file), f"a spec may have at most {limits.SPEC_BYTES >> 20} MiB")
        with limits.time_limit("the parser"):
            top = Table(file, tomllib.loads(text), text.split("\n"))
        _check_depth(top.values)
    except TimeoutError as error:
        raise InputError(str(file), str(error)) from error
    except OSError as error:
        raise InputError("", f"cannot read '{file}': {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(str(file), "this is not UTF-8 text") from error
    except RecursionError as error:
        message = f"lists or tables are nested deeper than the limit of {limits.DEPTH}"
        raise InputError(str(file), message) from error
    except tomllib.TOMLDecodeError as error:
        message, _, where = str(error).rpartition(" (at ")
        numbers = re.findall(r"\d+", where) or [str(len(text.splitlines()))]
        place = ":".join([str(file), *numbers])
        hint = _unusual_character(text.split("\n")[int(numbers[0]) - 1])
        raise InputError(place, f"not TOML: {message}", hint) from error

    version = top.values.get("version")
    if version is None:
        raise top.error("", "the spec has no version", f"start it with 'version = {VERSION}'")
    if type(version) is not int:
        raise top.error("version", f"the version is {version!r}, but must be a plain integer")
    if version != VERSION:
        raise top.error(
            "version", f"the spec has version {version!r}, but this release reads {VERSION} only"
        )
    for key in top.values:
        if key not in _KEYS:
            raise top.error(key, f"'{key}' is not a key of a spec", suggest(key, _KEYS, "keys"))
    return top


def _check_depth(value: object, depth: int = 0) -> None:
    if depth > limits.DEPTH:
        raise RecursionError
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


def _unusual_character(line: str) -> str:
    """Text pasted from a web page or a chat has spaces and quotes that only look right."""
    letter = next((letter for letter in line.partition("#")[0] if not letter.isascii()), None)
    if letter is None:
        return ""
    return f"the line has a {unicodedata.name(letter, 'character').lower()} (U+{ord(letter):04X})"
