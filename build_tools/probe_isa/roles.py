"""Finds whether each register operand is read or written, and how many registers it spans."""

from collections.abc import Iterator
from itertools import count

from .form import Form, Lookup, Number, deposit, extract
from .liveness import Liveness, Usage

# The chart follows control flow, so these cannot stand in a straight line of probes.
TRANSFERS = {
    *("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL", "RET", "RTT", "EXIT", "KILL", "BPT"),
    *("BSSY", "BSYNC", "BREAK", "WARPSYNC", "ENDCOLLECTIVE", "LEPC", "ULEPC", "NANOTRAP", "YIELD"),
}
HOLD_CODE_ADDRESSES = {"BRX", "BRXU", "JMX", "JMXU", "CALL", "RET", "LEPC", "ULEPC"}

Widths = tuple[tuple[int, int], ...]  # Registers read and written, for each register field.
Dimension = tuple[tuple[int, ...], list[int]]  # Some bits, and their legal values.


def _file(number: Number) -> str:
    return "UR" if number.part == "desc" else number.part


class _Layout:
    """An instance of a form whose operands lie so far apart that the chart tells them apart."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.fields = [n for n in form.numbers if n.is_register and n.bits and n.part != "B"]
        free: dict[str, Iterator[int]] = {
            "R": iter([120, *range(8, 120, 16)]),  # The first may span 128 registers.
            "UR": count(8, 8),
            "P": count(1),
            "UP": count(1),
        }
        self.word = form.word
        for number in self.fields:
            shares = self._accumulates(number)
            self.word = number.with_value(self.word, 120 if shares else next(free[_file(number)]))
        self.starts = [(_file(number), number.value_in(self.word)) for number in self.fields]
        # For each field, the bits of the dimensions that its width depends on.
        self.relevant: list[set[tuple[int, ...]]] = [set() for _ in self.fields]

    def _accumulates(self, number: Number) -> bool:
        """A warpgroup MMA's two accumulators are too wide to lie apart."""
        return self.form.shape.opcode.endswith("GMMA") and number.part == "R" and 64 in number.bits

    def _run(self, usage: Usage, start: tuple[str, int], signs: str) -> int:
        file, first = start
        length = 0
        while usage.get((file, first + length), " ") in signs:
            length += 1
            if (file, first + length) in self.starts:
                break
        return length

    def widths(self, usage: Usage) -> Widths:
        result = []
        for number, start in zip(self.fields, self.starts, strict=True):
            reads, writes = self._run(usage, start, "vx"), self._run(usage, start, "^x")
            if start == ("R", 120) and self.starts.count(start) > 1:
                reads, writes = (reads, 0) if self._accumulates(number) else (0, writes)
            result.append((reads, writes))
        return tuple(result)

    def dimensions(self) -> list[Dimension]:
        found = [(choice.bits, list(choice.marks)) for choice in self.form.choices[1:]]
        # Component masks of texture instructions set widths too.
        masks = (n.bits for n in self.form.numbers if n.part == "int" and 0 < len(n.bits) <= 4)
        return found + [(bits, list(range(1 << len(bits)))) for bits in masks]

    def variations(self, base: int) -> list[tuple[tuple[int, ...], int]]:
        telling = {choice.bits: choice.telling_values() for choice in self.form.choices}
        return [
            (bits, deposit(base, bits, raw))
            for bits, values in self.dimensions()
            for raw in telling.get(bits, values)
        ]

    def grid(self, chosen: set[tuple[int, ...]]) -> list[int]:
        """A word for each combination of values of the chosen dimensions."""
        words = [self.word]
        for bits, values in self.dimensions():
            if bits in chosen:
                words = [deposit(word, bits, raw) for word in words for raw in values]
        return words

    def measure(self, words: list[int], liveness: Liveness) -> dict[int, Widths]:
        usages = zip(words, liveness.usage(words), strict=True)
        return {word: self.widths(usage) for word, usage in usages if usage}


def _lookup(bits: tuple[int, ...], by_word: dict[int, int]) -> Lookup | None:
    """Keeps only the bits that the width depends on."""
    if not any(by_word.values()):
        return None
    needed = sum(1 << bit for bit in bits)
    for bit in reversed(bits):
        trial, seen = needed & ~(1 << bit), dict[int, int]()
        if all(seen.setdefault(word & trial, width) == width for word, width in by_word.items()):
            needed = trial
    kept = tuple(bit for bit in bits if needed >> bit & 1)
    return Lookup(kept, {extract(word, kept): width for word, width in by_word.items()})


def _assign_by_rule(form: Form) -> None:
    """For what the chart cannot show: control transfers, barrier registers and ignored operands."""
    opcode = form.shape.opcode
    for number in form.numbers:
        if not number.is_register or not number.bits or number.reads or number.writes:
            continue
        pair = opcode in HOLD_CODE_ADDRESSES and number.part in ("R", "UR")
        in_address = form.shape.operands[number.operand].kind != "reg"
        width = Lookup((), {0: 2 if pair and not in_address else 1})
        if number.operand == 0 and opcode in ("LEPC", "ULEPC", "BSSY", "BMOV"):
            number.writes = width
        else:
            number.reads = width


def _correct(form: Form) -> None:
    """Where the chart overstates. Compiled code shows that these operands are narrower."""
    for number in form.numbers:
        operand = number.operand
        for choice in form.choices:
            if number.part == "P" and f"{operand}~" in choice.owned:
                number.writes = None
            elif number.part == "R" and f"{operand}.U32" in choice.owned:
                widths = {raw: 1 if f"{operand}.U32" in m else 2 for raw, m in choice.marks.items()}
                number.reads = Lookup(choice.bits, widths)
            elif (form.shape.opcode, operand, number.part) == (
                "UBLKCP",
                1,
                "UR",
            ) and ".S" in choice.owned:
                widths = {raw: 1 if m[-1] == ".S" else 2 for raw, m in choice.marks.items()}
                number.reads = Lookup(choice.bits, widths)


def _find_relevant_dimensions(layouts: list[_Layout], liveness: Liveness) -> None:
    """A modifier may matter only beside another, so the search repeats from the widest instance."""
    bases = [layout.word for layout in layouts]
    for _ in range(2):
        trials = [layout.variations(base) for layout, base in zip(layouts, bases, strict=True)]
        liveness.usage(bases + [word for trial in trials for _, word in trial])
        for index, (layout, trial) in enumerate(zip(layouts, trials, strict=True)):
            widths = layout.measure([bases[index], *(word for _, word in trial)], liveness)
            for field, usual in enumerate(widths.get(bases[index], ())):
                changing = (bits for bits, w in trial if w in widths and widths[w][field] != usual)
                layout.relevant[field].update(changing)
            bases[index] = max(widths, key=lambda w: sum(map(sum, widths[w])), default=layout.word)


def assign_roles(forms: list[Form], liveness: Liveness) -> None:
    layouts = [_Layout(form) for form in forms if form.shape.opcode not in TRANSFERS]
    layouts = [layout for layout in layouts if layout.fields]
    _find_relevant_dimensions(layouts, liveness)
    liveness.usage(
        [w for layout in layouts for chosen in layout.relevant for w in layout.grid(chosen)]
    )
    for layout in layouts:
        for field, (number, chosen) in enumerate(zip(layout.fields, layout.relevant, strict=True)):
            bits = tuple(sorted(bit for bits in chosen for bit in bits))
            widths = layout.measure(layout.grid(chosen), liveness)
            number.reads = _lookup(bits, {word: w[field][0] for word, w in widths.items()})
            number.writes = _lookup(bits, {word: w[field][1] for word, w in widths.items()})
    for form in forms:
        _assign_by_rule(form)
        _correct(form)
