"""The hint: what bits 122 to 124 hold in an instruction that has no operand to reuse.

nvdisasm checks it but never prints it, so the table names its values .HINT1 and so on.
"""

from .form import REUSE_BITS, Choice, Form, deposit
from .oracle import Oracle

HINT_BITS = REUSE_BITS[:3]
HINTS = range(1, 1 << len(HINT_BITS))
YIELD = 1 << 109  # Some instructions take a hint only when they yield.


def _probes(form: Form) -> list[tuple[int, int]]:
    words = (form.word, form.word ^ YIELD)
    return [(hint, deposit(word, HINT_BITS, hint)) for hint in HINTS for word in words]


def add_hints(forms: list[Form], oracle: Oracle) -> None:
    forms = [form for form in forms if not any(number.reuse_bit for number in form.numbers)]
    lines = iter(oracle.lines([word for form in forms for _, word in _probes(form)]))
    for form in forms:
        legal = {hint: (f".HINT{hint}",) for hint, _ in _probes(form) if next(lines)}
        if legal:
            form.choices.append(Choice(HINT_BITS, {0: (), **legal}))
