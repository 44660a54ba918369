"""A kernel's lines, each with its place in a template, and how SASS and PTX record that place."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Line(NamedTuple):
    text: str
    file: str
    number: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"


def assembly_text(lines: Iterable[Line], language: str) -> str:
    write = _sass_lines if language == "sass" else _ptx_lines
    return "".join(f"{line}\n" for line in write(lines))


def _sass_lines(lines: Iterable[Line]) -> Iterator[str]:
    current = None
    for text, file, number in lines:
        if _is_code(text) and (file, number) != current:
            current = (file, number)
            yield f'.line "{file}" {number}'
        yield text


def _ptx_lines(lines: Iterable[Line]) -> Iterator[str]:
    for line in lines:
        yield f"{line.text:<80} // @{line.place}" if _is_code(line.text) else line.text


def _is_code(text: str) -> bool:
    return bool(text) and not text.lstrip().startswith("//")


def code_only(source: str) -> str:
    """Assembly text without what cannot change the machine code: comments, places, spacing."""
    lines = (line.partition("//")[0].split() for line in source.split("\n"))
    return "\n".join(" ".join(words) for words in lines if words and words[0] != ".line")
