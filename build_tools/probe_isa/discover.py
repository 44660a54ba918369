"""Derives the whole form of one instruction by flipping its bits."""

import random
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, islice

from .fit_numbers import Flips, find_numbers, with_harmless_numbers
from .form import REUSE_BITS, Choice, Form, Number, deposit, extract, mask_of, with_choices
from .oracle import Experiment
from .text import Text, is_invalid

Marks = tuple[str, ...]
Group = frozenset[int]

# F2F.F32.F64 is not F2F.F64.F32, so all of a form's types must be spelled by one choice.
TYPE = re.compile(r"\.(B?F|TF|S|U)\d+|\.E\dM\d")
PROBED_BITS = tuple(range(16, 105))
OPERAND_KIND_BITS = (9, 10, 11, 91)  # Which operands are constants, immediates or uniform.
MOST_RELATIVES = 128
COMBINATIONS = 48
LARGEST_GROUP = 12  # Bits; each value of a group costs a probe.
LARGEST_LEGALITY_GROUP = 9  # The limit for joining fields only since some combinations are illegal.


@dataclass(frozen=True)
class Lead:
    """A word that may belong to a form not yet known."""

    word: int
    text: Text
    filler: int  # Supplies the bits that turn out to be hidden.


def _joined(groups: list[Group], bits: Iterable[int], limit: int) -> list[Group]:
    touched = [group for group in groups if not group.isdisjoint(bits)]
    union = frozenset(bits).union(*touched)
    if len(union) > limit:
        return groups
    return [group for group in groups if group not in touched] + [union]


def _changed(before: Marks, after: Marks) -> set[str]:
    differing = (mark for mark in {*before, *after} if before.count(mark) != after.count(mark))
    return {mark for mark in differing if not is_invalid(mark)}


def _overlap(first: Choice, second: Choice) -> bool:
    both_typed = all(any(map(TYPE.fullmatch, choice.owned)) for choice in (first, second))
    return both_typed or not first.owned.isdisjoint(second.owned)


def _is_legal(marks: Marks | None) -> bool:
    return marks is not None and not any(map(is_invalid, marks))


class _Prober:
    def __init__(self, lead: Lead, uniform_size: int) -> None:
        self.word, self.text, self.filler = lead.word, lead.text, lead.filler
        self.uniform_size = uniform_size
        self.strangers: dict[int, Text] = {}
        self.sequences: set[Marks] = set()

    def flips(self, bits: Iterable[int]) -> Experiment[Flips]:
        bits = list(bits)
        return dict(zip(bits, (yield [self.word ^ 1 << bit for bit in bits]), strict=True))

    def move_to(self, word: int) -> Experiment[None]:
        (text,) = yield [word]
        if text and text.shape == self.text.shape and _is_legal(text.marks):
            self.word, self.text = word, text

    def marks_of(self, words: list[int]) -> Experiment[list[Marks | None]]:
        """Nothing for a word that differs from ours in more than its marks."""
        results: list[Marks | None] = []
        for word, text in zip(words, (yield words), strict=True):
            if text and text.shape == self.text.shape and text.numbers == self.text.numbers:
                results.append(text.marks)
                self.sequences.add(text.marks)
            else:
                results.append(None)
                if text:
                    self.strangers[word] = text
        return results

    def find_groups(self, bits: list[int]) -> Experiment[list[Group]]:
        """Bits are in one group when flipping two is not the sum of flipping each."""
        base = self.text.marks
        singles = yield from self.marks_of([self.word ^ 1 << bit for bit in bits])
        single = dict(zip(bits, singles, strict=True))
        pairs = [
            (a, b)
            for a, b in combinations(bits, 2)
            if b - a <= 4 or single[a] is not None or single[b] is not None
        ]
        doubles = yield from self.marks_of([self.word ^ 1 << a ^ 1 << b for a, b in pairs])
        groups = [frozenset([bit]) for bit in bits if single[bit] is not None]
        constrained = []
        for (a, b), both in zip(pairs, doubles, strict=True):
            first, second = single[a], single[b]
            if first is None or second is None:
                if _is_legal(both):
                    constrained.append((a, b))
            elif _changed(base, first) & _changed(base, second):
                groups = _joined(groups, (a, b), LARGEST_GROUP)
            elif both is None:
                constrained.append((a, b))
            elif Counter(first + second) != Counter(both + base):
                groups = _joined(groups, (a, b), LARGEST_GROUP)
        for pair in sorted(constrained, key=lambda pair: pair[1] - pair[0]):
            groups = _joined(groups, pair, LARGEST_LEGALITY_GROUP)
        return groups

    def enumerate(self, groups: list[Group]) -> Experiment[list[Choice]]:
        fields = sorted(tuple(sorted(group)) for group in groups)
        words = [deposit(self.word, bits, raw) for bits in fields for raw in range(1 << len(bits))]
        answers = iter((yield from self.marks_of(words)))
        choices = []
        for bits in fields:
            seen = {raw: next(answers) for raw in range(1 << len(bits))}
            legal = {raw: marks or () for raw, marks in seen.items() if _is_legal(marks)}
            owned = set().union(*(_changed(self.text.marks, marks) for marks in legal.values()))
            types = {tuple(filter(TYPE.fullmatch, marks)) for marks in legal.values()}
            if len(types) > 1:
                owned.update(*types)
            spelled = {raw: tuple(m for m in marks if m in owned) for raw, marks in legal.items()}
            if owned:
                choices.append(Choice(bits, spelled))
        return choices

    def find_choices(self, groups: list[Group]) -> Experiment[list[Choice]]:
        while True:
            choices = yield from self.enumerate(groups)
            clash = next((pair for pair in combinations(choices, 2) if _overlap(*pair)), None)
            if clash is None:
                break
            merged = _joined(groups, clash[0].bits + clash[1].bits, LARGEST_GROUP)
            if merged is groups:
                # Too large to list: its other values become forms of their own.
                merged = [group for group in groups if group != frozenset(clash[1].bits)]
            groups = merged
        owned = set().union(*(choice.owned for choice in choices))
        return [Choice((), {0: tuple(m for m in self.text.marks if m not in owned)}), *choices]

    def find_latent_bits(self, choices: list[Choice], hidden: list[int]) -> Experiment[list[Group]]:
        """Bits that show only beside a modifier, as MUFU's .H1 beside .F16, with that one's."""
        cases = [
            (c, deposit(self.word, c.bits, raw)) for c in choices for raw in c.telling_values()
        ]
        texts = yield [word ^ flip for _, word in cases for flip in (0, mask_of(hidden))]
        cases = [case for case, a, b in zip(cases, texts[::2], texts[1::2], strict=True) if a != b]
        flips = [0, *(1 << bit for bit in hidden)]
        answers = iter((yield from self.marks_of([w ^ flip for _, w in cases for flip in flips])))
        groups = []
        for choice, _ in cases:
            plain, *flipped = (next(answers) for _ in flips)
            shown = [
                b for b, marks in zip(hidden, flipped, strict=True) if marks not in (plain, None)
            ]
            groups += [frozenset([*choice.bits, bit]) for bit in shown]
        return groups

    def find_entangled(self, choices: list[Choice]) -> Experiment[list[Group]]:
        """Choices that spoil one another only far from our word: MUFU has no .RCP64H of .F16."""
        generator = random.Random(0)
        usual = [extract(self.word, choice.bits) for choice in choices]
        trials = [[generator.choice(list(c.marks)) for c in choices] for _ in range(COMBINATIONS)]

        def hold(settings: list[list[int]]) -> Experiment[list[bool]]:
            seen = yield from self.marks_of([with_choices(self.word, choices, s) for s in settings])
            expected = (
                [m for c, raw in zip(choices, s, strict=True) for m in c.marks[raw]]
                for s in settings
            )
            return [sorted(a) == sorted(b or ()) for a, b in zip(expected, seen, strict=True)]

        failing = [
            trial for trial, fine in zip(trials, (yield from hold(trials)), strict=True) if not fine
        ]
        resets = [[*t[:i], raw, *t[i + 1 :]] for t in failing[:8] for i, raw in enumerate(usual)]
        cured = iter((yield from hold(resets)))
        return [frozenset(b for c in choices if next(cured) for b in c.bits) for _ in failing[:8]]

    def reading_alike(
        self, choice: Choice, flips: list[int], values: list[int]
    ) -> Experiment[list[int]]:
        """The values beside which each flip changes the operands as it does in our word."""
        words = [self.word, *(deposit(self.word, choice.bits, raw) for raw in values)]
        answers = iter((yield [word ^ flip for word in words for flip in flips]))
        usual, *others = (
            [
                text and (text.shape, text.numbers, text.reused)
                for text in islice(answers, len(flips))
            ]
            for _ in words
        )
        return [raw for raw, reading in zip(values, others, strict=True) if reading == usual]

    def without_misfits(self, choice: Choice, numbers: list[Number]) -> Experiment[Choice]:
        """A modifier that changes a sign's meaning, or what can be reused, needs its own form."""
        flips = [1 << bit for bit in REUSE_BITS[:3]]
        flips += [1 << n.bits[-1] for n in numbers if n.part == "int" and len(n.bits) >= 32]
        telling = choice.telling_values()
        if (yield from self.reading_alike(choice, flips, telling)) == telling:
            return choice
        fitting = yield from self.reading_alike(choice, flips, list(choice.marks))
        misfits = [
            deposit(self.word, choice.bits, raw) for raw in choice.marks if raw not in fitting
        ]
        texts = zip(misfits, (yield misfits), strict=True)
        self.strangers.update((word, text) for word, text in texts if text)
        return Choice(choice.bits, {raw: choice.marks[raw] for raw in fitting})


def _relatives(word: int, stubborn: list[int]) -> list[int]:
    """Words of related forms that no single flip reaches.

    A stubborn bit cannot be flipped alone: FRND needs its two type fields to change together.
    """
    count = 1 << len(stubborn)
    settings = random.Random(0).sample(range(count), min(count, MOST_RELATIVES))
    return [deposit(word, OPERAND_KIND_BITS, kinds) for kinds in range(16)] + [
        deposit(word, stubborn, setting) for setting in settings
    ]


def discover(lead: Lead, uniform_size: int) -> Experiment[tuple[Form | None, list[Lead]]]:
    """The lead's form, and the words of other forms that were met on the way."""
    prober = _Prober(lead, uniform_size)
    flips = yield from prober.flips(PROBED_BITS)
    numbers = find_numbers(prober.word, prober.text, flips, uniform_size)
    yield from prober.move_to(with_harmless_numbers(prober.word, numbers))
    flips = yield from prober.flips(PROBED_BITS + REUSE_BITS)
    numbers = find_numbers(prober.word, prober.text, flips, uniform_size)
    if any(number.part == "float" and not number.bits for number in numbers):
        return None, []
    for bit in REUSE_BITS:
        reusing = flips.pop(bit)
        for number in numbers:
            if reusing and number.operand in reusing.reused and number.part == "R":
                number.reuse_bit = bit

    counted = {bit for number in numbers for bit in number.bits}
    hidden = [bit for bit in PROBED_BITS if flips[bit] == prober.text and bit not in counted]
    yield from prober.move_to(deposit(prober.word, hidden, extract(lead.filler, hidden)))
    others = [bit for bit in PROBED_BITS if bit not in counted and bit not in hidden]
    groups = yield from prober.find_groups(others)
    choices = yield from prober.find_choices(groups)
    ties = yield from prober.find_latent_bits(choices[1:], hidden)
    for _ in range(3):
        ties += yield from prober.find_entangled(choices)
        before = set(groups)
        for tie in filter(None, ties):
            groups = _joined(groups, tie, LARGEST_GROUP)
        if set(groups) == before:
            break
        choices = yield from prober.find_choices(groups)
    for index, choice in enumerate(choices):
        if choice.bits and any(mark.startswith(".") for mark in choice.owned):
            choices[index] = yield from prober.without_misfits(choice, numbers)
    unseen = mask_of(set(hidden).difference(*(choice.bits for choice in choices)))
    form = Form(prober.text.shape, prober.word, numbers, choices, unseen, prober.sequences)
    form.sequences.add(prober.text.marks)

    stubborn = [bit for bit in others if flips[bit] is None and not form.variable >> bit & 1]
    yield from prober.marks_of(_relatives(form.word, stubborn))
    neutral = form.neutral()
    nearest = sorted(prober.strangers, key=lambda w: ((w ^ form.word).bit_count(), w ^ form.word))
    return form, [
        Lead(word, prober.strangers[word], neutral)
        for word in nearest
        if _is_legal(prober.strangers[word].marks)
    ]
