"""Renders templates so that each line of the result knows the template line that wrote it."""

import io
import re
import struct
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import CodeType
from typing import NoReturn, cast

import jinja2
from jinja2.bccache import Bucket
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from . import limits
from .chip import Chip
from .errors import InputError, blame_family, short_name
from .family import Kernel
from .lines import Line, assembly_text
from .moved import present_names
from .signature import Signature

TEMPLATES = Path(__file__).parent / "templates"  # The generator's own.

# Ends each line of a template's own text, so it travels through macros, includes and filters.
_MARK = re.compile("\0([^\0]*):([0-9]+)\0")


class _MarkLines(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data":
                *whole_lines, rest = token.value.split("\n")
                numbered = enumerate(whole_lines, token.lineno)
                marked = "".join(f"{text}\0{stream.name}:{line}\0\n" for line, text in numbered)
                token = Token(token.lineno, token.type, marked + rest)
            yield token


class _CompiledTemplates(jinja2.BytecodeCache):
    def __init__(self) -> None:
        self._code: dict[str, CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get(bucket.key)

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.code


class _Templates(jinja2.FileSystemLoader):
    def __init__(self, folders: Sequence[Path]) -> None:
        super().__init__(folders, encoding="utf-8-sig")
        self.files_read: set[Path] = set()

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        try:
            text, file, is_current = super().get_source(environment, template)
        except jinja2.TemplateNotFound:
            if moved := next(present_names(template), None):
                return self.get_source(environment, moved)
            raise
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{template}:{line}", "this is not UTF-8 text") from error
        self.files_read.add(Path(file))
        return text if text.endswith("\n") else text + "\n", file, is_current


def _fail(message: str) -> NoReturn:
    raise ValueError(message)


def _log2(value: int) -> int:
    if value <= 0 or value & (value - 1):
        raise ValueError(f"{value} is not a power of two")
    return value.bit_length() - 1


def _float_bits(value: float) -> str:
    """An fp32 literal with exact bits, as both languages write it."""
    return "0F" + struct.pack(">f", value).hex().upper()


def _names(prefix: str, count: int, first: int = 0) -> list[str]:
    return [f"{prefix}{index}" for index in range(first, first + count)]


_FUNCTIONS = {
    **{f.__name__: f for f in (zip, enumerate, min, max, divmod)},
    "fail": _fail,
    "names": _names,
}
_FILTERS = {"hex": hex, "log2": _log2, "float_bits": _float_bits}


class _WatchedChip:
    """What a template sees as `chip`."""

    def __init__(self, target: str, on_read: Callable[[], None]) -> None:
        self._target, self._on_read = target, on_read

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        self._on_read()
        return getattr(Chip.like(self._target), name)


class Renderer:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self._compiled = _CompiledTemplates()
        self.templates = _Templates(folders)
        self.chip_readers: set[str] = set()  # The kernels whose text depends on the chip.

    def render(self, kernel: Kernel, signature: Signature, variant: str) -> str:
        """The text of a SASS or PTX kernel."""
        return assembly_text(self.lines(kernel, signature, variant), signature.language)

    def lines(self, kernel: Kernel, signature: Signature, variant: str) -> list[Line]:
        # An environment for each kernel lets imported macros see the kernel's variables too.
        environment = jinja2.Environment(
            loader=self.templates,
            bytecode_cache=self._compiled,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols", _MarkLines],
        )
        chip = _WatchedChip(signature.target, lambda: self.chip_readers.add(kernel.name))
        environment.globals.update({**_FUNCTIONS, "chip": chip, **kernel.context})
        environment.globals["kernel"] = signature
        environment.filters.update(_FILTERS)
        note = f"in variant {variant}"
        try:
            if not kernel.template.endswith(".j2"):
                plain = self.templates.get_source(environment, kernel.template)[0].split("\n")
                return [Line(text, kernel.template, n) for n, text in enumerate(plain[:-1], 1)]
            marked = _expanded(environment.get_template(kernel.template))
        except jinja2.TemplateSyntaxError as error:
            file = short_name(error.filename or "", self.folders)
            raise InputError(f"{file}:{error.lineno}", error.message or "", note) from error
        except jinja2.TemplateNotFound as error:
            missing = ValueError(f"there is no template '{error.name}'")
            hint = "name a template by its folder and file, as in 'common/activation.ptx.j2'"
            missing.with_traceback(error.__traceback__)
            raise blame_family(missing, self.folders, hint, note) from error
        except InputError:
            raise
        except Exception as error:
            raise blame_family(error, self.folders, note) from error
        return _placed_lines(marked, kernel.template)


def _expanded(template: jinja2.Template) -> str:
    text = io.StringIO()
    pieces = cast(Generator[str, None, None], template.generate())
    for piece in pieces:
        text.write(piece)
        if text.tell() > limits.SOURCE_BYTES:
            # Raised inside the template, so that the report has its line.
            megabytes = limits.SOURCE_BYTES >> 20
            pieces.throw(ValueError(f"the template expands to over the limit of {megabytes} MiB"))
    return text.getvalue()


def _placed_lines(marked: str, template: str) -> list[Line]:
    """The lines of a value that spans several take the place of the mark that ends the last."""
    lines: list[Line] = []
    line = Line("", template, 1)
    for text in reversed(marked.split("\n")):
        line = _marked_line(text) or Line(text.rstrip(), line.file, line.number)
        if line.text or (lines and lines[-1].text):
            lines.append(line)
    return lines[::-1]


@cache  # A family's kernels have most lines in common.
def _marked_line(text: str) -> Line | None:
    mark = _MARK.search(text)
    return mark and Line(_MARK.sub("", text).rstrip(), mark[1], int(mark[2]))
