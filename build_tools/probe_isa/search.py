"""Finds all forms: those of compiled code first, then their neighbours, then all other opcodes."""

import random
import sys
from collections import defaultdict
from collections.abc import Iterable

from .discover import Lead, discover
from .evidence import Evidence
from .form import Form, as_probe, deposit, with_choices
from .oracle import Oracle
from .text import Shape, Text, is_invalid

# More than this means that some field is being listed value by value.
MOST_FORMS_OF_A_SHAPE = 24


class Search:
    def __init__(self, oracle: Oracle) -> None:
        self.forms: list[Form] = []  # Of two that express a text, the earlier one encodes it.
        self._oracle = oracle
        self._uniform_size = 6 if int(oracle.target.strip("sma_")) < 100 else 8
        self._by_shape: dict[Shape, list[Form]] = defaultdict(list)

    def _is_new(self, text: Text) -> bool:
        return not any(form.expresses(text) for form in self._by_shape[text.shape])

    def _leads(self, words: list[int], fillers: Iterable[int]) -> list[Lead]:
        return [
            Lead(word, text, filler)
            for word, text, filler in zip(words, self._oracle.texts(words), fillers, strict=True)
            if text and not any(map(is_invalid, text.marks))
        ]

    def _follow(self, leads: list[Lead]) -> tuple[list[Lead], list[Lead]]:
        """Probes one new lead of each shape. Returns the leads left over, and those met."""
        chosen: dict[tuple[Shape, int], Lead] = {}
        waiting = []
        for lead in leads:
            key = lead.text.shape, lead.word & 0x1FF
            if self._is_new(lead.text) and chosen.setdefault(key, lead) is not lead:
                waiting.append(lead)
        met = []
        experiments = [discover(lead, self._uniform_size) for lead in chosen.values()]
        for lead, (form, neighbours) in zip(
            chosen.values(), self._oracle.run(experiments), strict=True
        ):
            if form and form.expresses(lead.text) and self._is_new(lead.text):
                self.forms.append(form)
                self._by_shape[form.shape].append(form)
                met += neighbours
                if len(self._by_shape[form.shape]) > MOST_FORMS_OF_A_SHAPE:
                    (line,) = self._oracle.lines([lead.word])
                    raise SystemExit(f"error: the fields of '{line}' are not understood")
        print(f"{self._oracle.target}: {len(self.forms)} forms", file=sys.stderr)
        return waiting, met

    def _exhaust(self, leads: list[Lead]) -> None:
        while leads:
            waiting, met = self._follow(leads)
            leads = waiting + met

    def _compiled_forms(self, compiled: list[int]) -> list[Lead]:
        """Returns the neighbours, which must wait: compiled code knows the hidden bits better."""
        neighbours = []
        words = [as_probe(word) for word in compiled]
        leads = self._leads(words, words)
        while leads:
            leads, met = self._follow(leads)
            neighbours += met
        return neighbours

    def _other_opcodes(self) -> list[Lead]:
        """Most opcodes are legal with all fields zero. Noise in the modifiers finds the others."""
        generator = random.Random(1)
        known = {form.word & 0x1FF for form in self.forms}
        words = [deposit(0, (*range(12), 91), opcode) for opcode in range(1 << 13)]
        words += [
            generator.getrandbits(20) << 72 | opcode
            for opcode in range(1 << 12)
            for _ in range(4 if opcode & 0x1FF in known else 48)
        ]
        return self._leads([as_probe(word) for word in words], [0] * len(words))

    def _special_values(self, forms: list[Form]) -> list[Lead]:
        """Random instances with numbers at their extremes, where operands tend to vanish."""
        generator = random.Random(2)
        words: list[int] = []
        fillers: list[int] = []
        for form in forms:
            for _ in range(24):
                values = [generator.choice(list(choice.marks)) for choice in form.choices]
                word = with_choices(form.word, form.choices, values)
                for number in form.numbers:
                    if generator.random() < 0.4:
                        word = deposit(word, number.bits, generator.choice((0, -1)))
                words.append(word)
            words += [deposit(form.word, n.bits, end) for n in form.numbers for end in (0, -1)]
            fillers += [form.neutral()] * (len(words) - len(fillers))
        return self._leads(words, fillers)

    def run(self, evidence: Evidence) -> list[Form]:
        neighbours = self._compiled_forms(evidence.representatives())
        evidence.settle(self.forms)
        neighbours += self._compiled_forms(evidence.unexplained())
        self._exhaust(neighbours)
        self._exhaust(self._other_opcodes())
        tried = 0
        while fresh := self.forms[tried:]:
            tried = len(self.forms)
            self._exhaust(self._special_values(fresh))
        evidence.settle(self.forms)
        return self.forms
