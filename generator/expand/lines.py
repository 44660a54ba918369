"""A kernel's lines, each with its place in a template, and how SASS and PTX record that place."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple


class Line(NamedTuple):
    text: str
    file: str
    number: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"


def assembly_text(lines: Iterable[Line], language: str) -> str:
    written = _sass_lines(lines) if language == "sass" else map(_ptx_line, lines)
    return "\n".join([*written, ""])


def _sass_lines(lines: Iterable[Line]) -> Iterator[str]:
    current = None
    for text, file, number in lines:
        if _is_code(text) and (file, number) != current:
            current = (file, number)
            yield f'.line "{file}" {number}'
        yield text


@cache  # A family's kernels have most lines in common.
def _ptx_line(line: Line) -> str:
    return f"{line.text:<80} // @{line.place}" if _is_code(line.text) else line.text


def _is_code(text: str) -> bool:
    return bool(text) and not text.lstrip().startswith("//")


def code_only(source: str) -> str:
    """Assembly text without what cannot change the machine code: comments, places, spacing."""
    return "\n".join(filter(None, map(_code_of, source.split("\n"))))


@cache
def _code_of(line: str) -> str:
    words = line.partition("//")[0].split()
    return "" if words[:1] == [".line"] else " ".join(words)
