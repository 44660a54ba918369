"""Expressions must print as C text with the meaning that they had in Python."""

import operator
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generator.expand import (
    Kernel,
    Knob,
    Step,
    Variant,
    Workspace,
    ceil_div,
    define,
    gemm,
    minimum,
    ptr,
    select,
)
from generator.expand.entry import describe_variant

VARIABLES = {"m": 7, "n": 3, "k": 0}


def pair(build, evaluate):
    return lambda *operands: (
        build(*(text for text, _ in operands)),
        int(evaluate(*(value for _, value in operands))),
    )


BINARY = [
    *(pair(f, f) for f in (operator.add, operator.sub, operator.mul)),
    *(pair(f, f) for f in (operator.lt, operator.ge, operator.eq, operator.ne)),
    pair(operator.and_, lambda x, y: bool(x and y)),
    pair(operator.or_, lambda x, y: bool(x or y)),
    pair(lambda x, y: x // (y * y + 1), lambda x, y: int(x / (y * y + 1))),
    pair(lambda x, y: (x * x) % (y * y + 1) << 1, lambda x, y: (x * x) % (y * y + 1) << 1),
]
UNARY = [pair(operator.neg, operator.neg), pair(operator.invert, operator.not_)]
CHOICE = pair(select, lambda test, x, y: x if test else y)
CONSTANTS = st.integers(-2, 2).map(lambda value: (value, value))


def grow(trees):
    def apply(function, *operands):
        return function(*operands)

    return st.one_of(
        st.builds(apply, st.sampled_from(BINARY), trees, trees | CONSTANTS),
        st.builds(apply, st.sampled_from(BINARY), CONSTANTS, trees),
        st.builds(apply, st.sampled_from(UNARY), trees),
        st.builds(CHOICE, trees, trees, trees),
    )


LEAVES = st.sampled_from([(getattr(gemm, name), value) for name, value in VARIABLES.items()])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, grow, max_leaves=5))
def test_a_c_evaluator_reads_the_same_value(tree):
    expression, value = tree
    assignments = "".join(f"{name}={number}; " for name, number in VARIABLES.items())
    # The shell's arithmetic has C's operators and precedence.
    script = f"{assignments}echo $(( {expression} ))"
    assert int(subprocess.check_output(["sh", "-c", script])) == value


def test_text_is_as_a_person_would_write_it():
    assert str((gemm.m + 1) * 1 * gemm.n + 0) == "(m + 1) * n"
    assert str(minimum(ceil_div(gemm.m, 8), 4)) == "min(ceil_div(m, 8), 4)"
    assert str((gemm.type_a == "f16") & ~gemm.sum_batch) == "type_a == f16 && !sum_batch"


def test_python_logic_and_floats_are_refused():
    with pytest.raises(TypeError, match="has no value until"):
        max(gemm.m, gemm.n)
    with pytest.raises(TypeError, match="not an integer"):
        gemm.m * 0.5


def variant_with(size, cost):
    kernel = Kernel("kernel", "family/kernel.ptx.j2", "sm_80")
    arguments = {"partials": ptr(Workspace("partials", size))}
    step = Step(kernel=kernel, grid=[1], block=[32], arguments=arguments)
    return Variant(name="variant", tile=(1, 1, 1), requires=[], cost={"all": cost}, steps=[step])


def test_a_variant_declares_what_it_mentions_before_its_use():
    area = define("area", gemm.m * gemm.n)
    total = define("total", area * Knob("split", [1, 2]))
    entry = describe_variant(variant_with(total * 4, define("area", gemm.m * gemm.n)))
    assert entry["define"] == [
        {"name": "area", "value": "m * n"},
        {"name": "total", "value": "area * split"},
    ]
    assert entry["knobs"] == [{"name": "split", "values": [1, 2]}]
    assert entry["workspace"] == [{"name": "partials", "bytes": "total * 4"}]


def test_a_name_has_one_meaning():
    with pytest.raises(ValueError, match="'size' has two meanings"):
        describe_variant(variant_with(define("size", gemm.m), define("size", gemm.n)))
