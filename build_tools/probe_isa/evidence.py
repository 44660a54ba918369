"""What compiled code says about the bits that nvdisasm's text leaves open."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .corpus import Words, distinct
from .form import BODY, GUARD, Form, extract

LOW = (1 << 64) - 1
SCOREBOARD_BITS = range(110, 116)


def _masked(rows: Words, mask: int) -> Words:
    return rows & np.array([mask & LOW, mask >> 64, LOW], np.uint64)


def _counted(rows: Words) -> Iterator[tuple[int, int]]:
    return ((high << 64 | low, count) for low, high, count in rows.tolist())


def _field(rows: Words, bits: Sequence[int]) -> NDArray[np.uint64]:
    value = np.zeros(len(rows), np.uint64)
    for index, bit in enumerate(bits):
        value |= (rows[:, bit // 64] >> np.uint64(bit % 64) & np.uint64(1)) << np.uint64(index)
    return value


def _instances(form: Form, rows: Words) -> NDArray[np.bool_]:
    """Which rows belong to the form, whatever their hidden bits."""
    fixed = BODY & ~(form.variable | form.hidden | GUARD)
    masked, expected = _masked(rows, fixed), form.word & fixed
    found: NDArray[np.bool_] = masked[:, 0] == np.uint64(expected & LOW)
    found &= masked[:, 1] == np.uint64(expected >> 64)
    for choice in form.choices[1:]:
        found[found] = np.isin(_field(rows[found], choice.bits), list(choice.marks))
    return found


class Evidence:
    def __init__(self, words: Words) -> None:
        guarded = _field(words, SCOREBOARD_BITS) != (1 << len(SCOREBOARD_BITS)) - 1
        self._scoreboarded = set(np.unique(words[guarded, 0] & np.uint64(0xFFF)).tolist())
        rows = distinct([_masked(words, BODY & ~GUARD)])
        opcodes = rows[:, 0] & np.uint64(0xFFF)
        self._by_opcode = {int(opcode): rows[opcodes == opcode] for opcode in np.unique(opcodes)}
        self._unclaimed = self._by_opcode

    def variable_latency(self, forms: list[Form]) -> set[str]:
        """The opcodes that compiled code guards with scoreboards."""
        guarded = {form.shape.opcode for form in forms if form.word & 0xFFF in self._scoreboarded}
        return guarded - {"HMMA", "IMMA"}  # A few of cuBLAS's have one; ptxas relies on stalls.

    def representatives(self) -> list[int]:
        """Words for each pattern of the bits that usually hold modifiers; the commonest first."""
        weighted = []
        for rows in self._by_opcode.values():
            rows = rows[np.argsort(~rows[:, 2], kind="stable")]
            for patterns in (rows[:, 1] >> np.uint64(8), rows[:, 0] >> np.uint64(53)):
                _, first, inverse = np.unique(patterns, return_index=True, return_inverse=True)
                chosen = rows[first]
                chosen[:, 2] = np.bincount(inverse, rows[:, 2].astype(float))
                weighted += sorted(_counted(chosen), key=lambda pair: -pair[1])[:1000]
            weighted += [(word, 0) for word, _ in _counted(rows[:: len(rows) // 100 + 1])]
        return [word for word, _ in sorted(weighted, key=lambda pair: -pair[1])]

    def settle(self, forms: list[Form]) -> None:
        """Gives hidden bits, and spellings with several encodings, the values compilers use."""
        unclaimed = dict(self._by_opcode)
        for form in sorted(forms, key=lambda form: len(form.shape.operands)):
            rows = unclaimed.get(form.word & 0xFFF, np.zeros((0, 3), np.uint64))
            found = _instances(form, rows)
            unclaimed[form.word & 0xFFF] = rows[~found]
            if found.any():
                _settle_hidden_bits(form, rows[found])
            _prefer_common_encodings(form, rows[found])
        self._unclaimed = unclaimed

    def unexplained(self) -> list[int]:
        """Some of the words that belonged to no form when they were last settled."""
        return [word for rows in self._unclaimed.values() for word, _ in _counted(rows[:100])]


def _settle_hidden_bits(form: Form, rows: Words) -> None:
    patterns = Counter(dict(_counted(distinct([_masked(rows, form.hidden)]))))
    form.word = form.word & ~form.hidden | patterns.most_common(1)[0][0]
    for pattern, count in patterns.most_common(4)[1:]:
        bits = [
            bit
            for bit in range(BODY.bit_length())
            if (pattern ^ form.word & form.hidden) >> bit & 1
        ]
        print(f"warning: {count} {form.shape.opcode} differ in hidden bits {bits}", file=sys.stderr)


def _prefer_common_encodings(form: Form, rows: Words) -> None:
    """Orders each choice so that the first value with a spelling is the one to encode."""
    for choice in form.choices:
        counts: dict[int, float] = defaultdict(float)
        counts.update(enumerate(np.bincount(_field(rows, choice.bits).astype(int), rows[:, 2])))
        base = extract(form.word, choice.bits)
        order = sorted(choice.marks, key=lambda raw: (-counts[raw], (raw ^ base).bit_count(), raw))
        choice.marks = {raw: choice.marks[raw] for raw in order}
