"""Splits a line of nvdisasm's text into a shape, marks and numbers, to compare lines."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

REGISTER = r"(U?R|U?P|B)(\d+|Z|T)\b"
HEX = r"-?0x[0-9a-f]+"
FLOAT = re.compile(r"([-+]?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|INF|[QS]NAN))(\.[A-Z?]\S*)?")
LINE = re.compile(r"(?:@!?(U?P)\w )?(\w+)(\S*) ?(.*)")
OPERAND = re.compile(r"(, ?| ?)(\{[^}]*\}|[^ ,]+)")
DECORATED = re.compile(r"(-?)([~!]?)(-?)(\|?)(.*?)\|?((?:\.\w+)*)\|?")
ADDRESS = re.compile(r"(\w*)(?:\[([^\]]*)\])?\[([^\]]*)\]")
REGISTER_FILES = ("R", "UR", "P", "UP", "B")


class OperandShape(NamedTuple):
    kind: str  # As in the table: reg, int, float, const, mem, target, keyword or set.
    name: str  # What stands before a bracket: gdesc.
    after_space: bool
    parts: tuple[str, ...]  # A register file, desc, bank, int or float, for each number.


class Shape(NamedTuple):
    opcode: str
    guard: str  # P, UP or nothing.
    operands: tuple[OperandShape, ...]


class Text(NamedTuple):
    shape: Shape
    # All that is named and not counted: ".FTZ", and with an operand's index "2-" (negated),
    # "2~" (inverted), "2|" (absolute), "2.H0_H0" (suffix) and "1=SR_TID.X" (keyword).
    marks: tuple[str, ...]
    numbers: tuple[float, ...]  # RZ and its kin are ZERO.
    reused: tuple[int, ...]


ZERO = 1 << 70


def is_invalid(mark: str) -> bool:
    """nvdisasm's placeholders for values that have no name."""
    return "INVALID" in mark or "???" in mark or "=__" in mark


def _register_number(digits: str) -> int:
    return int(digits) if digits.isdigit() else ZERO


def _address(name: str, outer: str | None, inner: str) -> tuple[dict[str, float], list[str]]:
    parts: dict[str, float] = {"R": ZERO, "int": 0}
    suffixes = []
    if outer is not None and name == "c":
        parts["bank"] = int(outer, 16)
    elif outer is not None:
        parts["desc"] = _register_number(outer.removeprefix("UR"))
    for term in filter(None, inner.split("+")):
        if register := re.match(REGISTER, term):
            parts[register[1]] = _register_number(register[2])
            suffixes += term.split(".")[1:]
        else:
            parts["int"] = int(term, 16)
    return dict(sorted(parts.items())), suffixes


def _parts_and_marks(text: str) -> tuple[str, str, dict[str, float], list[str]]:
    if re.fullmatch(HEX, text):
        return "int", "", {"int": int(text, 16)}, []
    if text[0] == "`":
        return "target", "", {"int": int(text[1:])}, []
    if text[0] == "{":
        return "set", "", {"int": sum(1 << int(n) for n in re.findall(r"\d+", text))}, []
    if real := FLOAT.fullmatch(text):
        value = float("inf" if "NAN" in text else real[1])
        return "float", "", {"float": value}, [real[2]] if real[2] else []
    decorated = DECORATED.fullmatch(text)
    assert decorated
    minus, invert, inner_minus, bar, core, dotted = decorated.groups()
    marks = ["-"] * bool(minus or inner_minus) + ["~"] * bool(invert) + ["|"] * bool(bar)
    suffixes = [f".{suffix}" for suffix in dotted.split(".")[1:]]
    if register := re.fullmatch(REGISTER, core):
        return "reg", "", {register[1]: _register_number(register[2])}, marks + suffixes
    if address := ADDRESS.fullmatch(core):
        name, outer, inner = address.groups()
        parts, inside = _address(name, outer, inner)
        marks += [f".{suffix}" for suffix in inside] + suffixes
        kind = "const" if name in ("c", "cx") else "mem"
        return kind, name if outer is None else "", parts, marks
    if not re.fullmatch(r"(\dD|[A-Za-z_?])[\w?.]*|\dD", core):
        raise ValueError(text)
    return "keyword", "", {}, [*marks, f"={core}{dotted}"]


@lru_cache(maxsize=1 << 16)
def _operand(
    index: int, after_space: bool, text: str
) -> tuple[OperandShape, list[str], list[float]]:
    kind, name, parts, marks = _parts_and_marks(text)
    shape = OperandShape(kind, name, after_space, tuple(parts))
    return shape, [f"{index}{mark}" for mark in marks], list(parts.values())


@cache
def _modifiers(opcode: str, dotted: str) -> list[str]:
    # For IMAD these three are not in the word: they are names for particular operand values.
    aliases = ("MOV", "SHL", "IADD") if opcode == "IMAD" else ()
    return [f".{name}" for name in dotted.split(".")[1:] if name not in aliases]


def parse(line: str) -> Text | None:
    """Nothing for an illegal word's empty line, and for text that an Operand cannot hold."""
    match = LINE.fullmatch(line.replace("] [", "][").replace(" .", "."))
    if match is None:
        return None
    guard, opcode, dotted, rest = match.groups()
    marks = list(_modifiers(opcode, dotted))
    shapes, numbers, reused = [], [], []
    for index, (separator, text) in enumerate(OPERAND.findall(rest)):
        if ".reuse" in text:
            reused.append(index)
            text = text.replace(".reuse", "")
        try:
            shape, operand_marks, operand_numbers = _operand(index, separator == " ", text)
        except ValueError:
            return None
        shapes.append(shape)
        marks += operand_marks
        numbers += operand_numbers
    shape_of_line = Shape(opcode, guard or "", tuple(shapes))
    return Text(shape_of_line, tuple(marks), tuple(numbers), tuple(reused))
