"""Mistakes in a spec's [[epilogues]]. tests/gemm/epilogue_test.cpp runs the kernels."""

import pytest

SPEC = """\
version = 1
architectures = ["sm_90a"]

[[epilogues]]
name = "gated"
expression = "silu(x) * up"
operands = [{ name = "up", shape = "matrix", type = "f16" }]

[[variants]]
family = "gemm_tiny"
type = "f16"
epilogue = "gated"
"""
OPERAND = '{ name = "up", shape = "matrix", type = "f16" }'
OTHER = '[[epilogues]]\nname = "gated"\nexpression = "x"\n[[variants]]'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('epilogue = "gated"', 'epilogue = "gate"', ["spec.toml:12:", "mean 'gated'"]),
        ('epilogue = "gated"', "each = [{ epilogue = 3 }]", ["spec.toml:12:", "no epilogue 3"]),
        ('name = "gated"', 'name = "2 b"', ["spec.toml:5:", "C identifier"]),
        ("expression =", "expresion =", ["spec.toml:6:", "mean 'expression'"]),
        ("* up", "* down", ["spec.toml:6:", "'gated'", "down"]),
        ("* up", "* sum(up)", ["spec.toml:6:", "cannot reduce"]),
        ('"matrix"', '"row"', ["spec.toml:7:", "shape of 'up' is 'row'", "per_row"]),
        ('"up", shape', '"x", shape', ["spec.toml:7:", "other than x"]),
        (', type = "f16" }', "}", ["spec.toml:7:", "list of tables such as"]),
        (OPERAND, ", ".join([OPERAND] * 9), ["9 operands, but the limit is 8"]),
        ("[[variants]]", OTHER, ["spec.toml:10:", "two different epilogues"]),
        ('tiny"\ntype = "f16"', 'wgmma"\ntype = "i8"\ntile = [128, 64]', ["integer products"]),
    ],
)
def test_a_mistake_gives_its_line_and_cause(tmp_path, run_command, old, new, expected):
    assert old in SPEC
    (tmp_path / "spec.toml").write_text(SPEC.replace(old, new))
    report = run_command(
        "generate", tmp_path / "spec.toml", "-o", tmp_path / "out", status=2
    ).stderr
    for part in expected:
        assert part in report
