"""The order in which nvdisasm prints each opcode's modifiers and suffixes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise

from .form import Choice, Form, deposit
from .oracle import Oracle
from .text import is_invalid


def _place_and_name(mark: str) -> tuple[str, str]:
    """A modifier keeps its name, and a suffix has `_` for its operand. Other marks have no name."""
    name = mark.lstrip("0123456789")
    place = mark.removesuffix(name)
    return place, ("_" * bool(place) + name if name.startswith(".") else "")


class _Precedence:
    def __init__(self) -> None:
        self.after: dict[str, set[str]] = {}  # Kept transitive.

    def observe(self, marks: Iterable[str]) -> None:
        named = [pair for pair in map(_place_and_name, marks) if pair[1]]
        for _, name in named:
            self.after.setdefault(name, {name})
        for (place, first), (other_place, second) in pairwise(named):
            if place == other_place and second not in self.after[first]:
                for later in self.after.values():
                    if first in later:
                        later |= self.after[second]

    def relates(self, first: str, second: str) -> bool:
        return second in self.after[first] or first in self.after[second]

    def ranks(self) -> list[list[str]]:
        """Names that appear in either order, as F32 and F64 do in F2F, share a rank."""
        tied = defaultdict(list)
        for name, later in sorted(self.after.items()):
            tied[frozenset(later)].append(name)
        return [tied[later] for later in sorted(tied, key=lambda later: -len(later))]


def _named_values(choice: Choice) -> dict[tuple[str, str], int]:
    pairs = ((_place_and_name(m), raw) for raw, marks in choice.marks.items() for m in marks)
    return {key: raw for key, raw in pairs if key[1]}


def _open_questions(form: Form, known: _Precedence, asked: set[tuple[str, str]]) -> Iterator[int]:
    values = [(choice.bits, _named_values(choice)) for choice in form.choices]
    for (bits, names), (other_bits, other_names) in combinations(values, 2):
        for (place, name), raw in names.items():
            for (other_place, other), other_raw in other_names.items():
                settled = (name, other) in asked or known.relates(name, other)
                if place == other_place and not settled:
                    asked.add((name, other))
                    yield deposit(deposit(form.word, bits, raw), other_bits, other_raw)


def printing_order(forms: list[Form], oracle: Oracle) -> dict[str, list[list[str]]]:
    known: dict[str, _Precedence] = defaultdict(_Precedence)
    asked: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for form in forms:
        for marks in form.sequences:
            if not any(map(is_invalid, marks)):
                known[form.shape.opcode].observe(marks)
    words = [
        word
        for form in forms
        for word in _open_questions(form, known[form.shape.opcode], asked[form.shape.opcode])
    ]
    for text in filter(None, oracle.texts(words)):
        if not any(map(is_invalid, text.marks)):
            known[text.shape.opcode].observe(text.marks)
    return {opcode: precedence.ranks() for opcode, precedence in known.items()}
