"""Writes forms as the text that the assembler reads. docs/isa.md describes the format."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from .form import BODY, Choice, Form, Lookup, Number
from .text import ZERO

VERSION = 1


def _ranges(bits: Sequence[int]) -> str:
    runs = [
        [bit for _, bit in run]
        for _, run in groupby(enumerate(bits), lambda pair: pair[1] - pair[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


class _Definitions:
    """Choices and widths that forms refer to by name, each written once."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def name(self, kind: str, stem: str, body: str) -> str:
        if body not in self._names:
            self._uses[stem] += 1
            self._names[body] = f"${stem}_{self._uses[stem]}"
            self.lines.append(f"{kind} {self._names[body]} {body}")
        return self._names[body]


def _choice(choice: Choice, definitions: _Definitions) -> Iterable[str]:
    if not choice.bits:
        return choice.marks[0]
    if len(choice.bits) == 1 and choice.marks.get(0) == () and len(choice.marks[1]) == 1:
        return [f"{choice.marks[1][0]}@{choice.bits[0]}"]
    # Ascending, except that the values that repeat a preferred one's spelling come last.
    preferred = {marks: raw for raw, marks in reversed(choice.marks.items())}
    values = sorted(choice.marks.items(), key=lambda item: (preferred[item[1]] != item[0], item[0]))
    values = values[: len(preferred)]
    words = re.findall(r"[.=](\w+)", " ".join(mark for _, marks in values for mark in marks))
    body = " ".join(f"{raw}:{','.join(marks)}" for raw, marks in values)
    return [definitions.name("choice", (words or ["sign"])[0], f"{_ranges(choice.bits)} {body}")]


def _width(lookup: Lookup, definitions: _Definitions) -> str:
    if len(set(lookup.values.values())) == 1:
        return str(max(lookup.values.values()))
    usual = Counter(sorted(lookup.values.values())).most_common(1)[0][0]
    others = " ".join(f"{raw}:{n}" for raw, n in sorted(lookup.values.items()) if n != usual)
    return definitions.name("width", "width", f"{_ranges(lookup.bits)} {usual} {others}")


def _number(number: Number, definitions: _Definitions) -> str:
    items = [(number.float_format or number.part) + "@" * bool(number.bits) + _ranges(number.bits)]
    items += ["signed"] * number.signed + ["inverted"] * number.inverted
    if number.shift:
        items.append(f"shift={number.shift}")
    if number.bias:
        items.append("zero" if number.bias == ZERO else f"bias={number.bias}")
    if number.reads:
        items.append(f"r={_width(number.reads, definitions)}")
    if number.writes:
        items.append(f"w={_width(number.writes, definitions)}")
    if number.reuse_bit:
        items.append(f"reuse={number.reuse_bit}")
    return ":".join(items)


def _form(form: Form, definitions: _Definitions) -> str:
    fixed = form.word & BODY & ~form.variable
    items = ["form", form.shape.opcode, f"{fixed >> 64:011x}_{fixed & (1 << 64) - 1:016x}"]
    items.append(f"@{form.shape.guard or 'none'}")
    for choice in form.choices:
        items += _choice(choice, definitions)
    for index, operand in enumerate(form.shape.operands):
        items += ["|", operand.kind, *["spaced"] * operand.after_space]
        items += [f"name={operand.name}"] * bool(operand.name)
        for number in form.numbers:
            absent = operand.kind in ("const", "mem") and not number.bits
            absent = absent and (number.part, number.bias) in (("R", ZERO), ("int", 0))
            if number.operand == index and not absent:
                items.append(_number(number, definitions))
    return " ".join(items)


def table_text(
    forms: list[Form], order: dict[str, list[list[str]]], variable: set[str], origin: str
) -> str:
    definitions = _Definitions()
    lines = definitions.lines
    lines += [f"# {origin}", f"version {VERSION}"]
    by_opcode = sorted(forms, key=lambda form: form.shape.opcode)
    for opcode, group in groupby(by_opcode, lambda form: form.shape.opcode):
        ranks = ("=".join(rank) for rank in order.get(opcode, []))
        lines += ["", " ".join(["opcode", opcode, *["variable"] * (opcode in variable), *ranks])]
        for form in group:
            lines.append(_form(form, definitions))  # After the definitions that it adds.
    return "\n".join(lines) + "\n"
