"""The probing tool, on a few instructions: deriving a whole table takes minutes."""

from pathlib import Path

import numpy as np
import pytest

from build_tools.probe_isa import corpus
from build_tools.probe_isa.discover import Lead, discover
from build_tools.probe_isa.evidence import Evidence
from build_tools.probe_isa.form import Form, as_probe, extract
from build_tools.probe_isa.liveness import Liveness
from build_tools.probe_isa.oracle import NOP, Oracle, disassemble
from build_tools.probe_isa.roles import assign_roles
from build_tools.probe_isa.table import table_text
from build_tools.probe_isa.text import ZERO, parse

WORDS = {
    "FFMA": 0x000FC800000001063468F84605067423,  # FFMA R6, -R5, R6, 2.17e-07
    "LDS": 0x000EA20000000C000000D0003D182984,  # LDS.128 R24, [R61+0xd0]
    "BRA": 0x000FEA00038000000000007C00001947,
    "F2F": 0x000FE400003010000000001800060310,  # F2F.F32.F64 R6, R24
}


@pytest.fixture(scope="module")
def forms(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Form]:
    cache = tmp_path_factory.mktemp("cache")
    oracle = Oracle("sm_90a", cache)
    words = [as_probe(word) for word in WORDS.values()]
    leads = [Lead(w, text, w) for w, text in zip(words, oracle.texts(words), strict=True) if text]
    found = [form for form, _ in oracle.run([discover(lead, 6) for lead in leads]) if form]
    assign_roles(found, Liveness("sm_90a", cache))
    return {form.shape.opcode: form for form in found}


def test_text_splits_into_shape_marks_and_numbers() -> None:
    text = parse("@!P0 LDG.E.64 R4, desc[UR8][RZ.64+-0x10], !PT")
    assert text
    assert [operand.kind for operand in text.shape.operands] == ["reg", "mem", "reg"]
    assert text.marks == (".E", ".64", "1.64", "2~")
    assert text.numbers == (4, ZERO, 8, -16, ZERO)


def test_illegal_words_do_not_spoil_their_batch() -> None:
    assert disassemble("sm_90a", [NOP, 0, NOP | 0xFFF, NOP]) == ["NOP", "", "", "NOP"]


@pytest.mark.parametrize(
    ("opcode", "expected"),
    [
        ("FFMA", "| reg R@24-31:r=1:reuse=122 | reg R@64-71:r=1:reuse=123 | float f32@32-63"),
        ("FFMA", "78-79 0: 1:.RM 2:.RP 3:.RZ"),
        ("LDS", "| reg R@16-23:w=$width_1 | mem R@24-31:r=1 int@40-63:signed"),
        ("BRA", "| target int@16-23,34-81:signed:shift=2"),
    ],
)
def test_fields_are_found(forms: dict[str, Form], opcode: str, expected: str) -> None:
    assert expected in table_text([forms[opcode]], {}, set(), "")


def test_widths_follow_modifiers(forms: dict[str, Form]) -> None:
    writes = forms["LDS"].numbers[0].writes
    assert writes
    assert writes.values[extract(WORDS["LDS"], writes.bits)] == 4
    assert set(writes.values.values()) == {1, 2, 4}


def test_the_order_of_types_matters(forms: dict[str, Form]) -> None:
    narrowing, widening = parse("@P0 F2F.F32.F64 R0, R2"), parse("@P0 F2F.F64.F32 R0, R2")
    assert narrowing and forms["F2F"].expresses(narrowing)
    assert widening and not forms["F2F"].expresses(widening)


def test_hidden_bits_take_their_commonest_value(forms: dict[str, Form]) -> None:
    form = forms["LDS"]
    bit = 1 << form.hidden.bit_length() - 1
    rows = [(w % (1 << 64), w >> 64, n) for w, n in ((form.word & ~bit, 1), (form.word | bit, 9))]
    evidence = Evidence(np.array(rows, np.uint64))
    word = form.word
    evidence.settle([form])
    settled, form.word = form.word, word
    assert settled & bit
    assert not evidence.unexplained()


def test_seeds_compile(tmp_path: Path) -> None:
    assert len(corpus.seed_words("sm_90a", tmp_path)) > 1000
