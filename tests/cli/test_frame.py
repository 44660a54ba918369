"""What every verb has in common: help, usage errors and exit codes."""

import re

import pytest


def test_every_verb_has_help_with_an_example(run_command):
    verbs = re.findall(r"^  (\w+)  ", run_command("--help").stdout, re.MULTILINE)
    assert {"generate", "asm", "disasm"} <= set(verbs)
    for verb in verbs:
        text = run_command(verb, "--help").stdout
        assert f"Usage: warpwright {verb}" in text
        assert f"warpwright {verb}" in text.split("Example:")[1]
        assert run_command("help", verb).stdout == text


def test_version(run_command):
    assert re.fullmatch(r"warpwright \d+\.\d+\.\d+\n", run_command("--version").stdout)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "Usage: warpwright VERB"),
        ("genrate", "did you mean 'generate'?"),
        ("generate -o out", "SPEC is missing"),
        ("generate spec.toml", "--output is missing"),
        ("generate spec.toml -o", "'--output' is missing"),
        ("generate spec.toml more.toml -o out", "unexpected argument 'more.toml'"),
        ("generate spec.toml -o out -o other", "--output is given twice"),
        ("generate spec.toml --out out", "'--out'"),
        ("generate spec.toml -o out --jobs 2x", "--jobs is '2x', but must be an integer"),
        ("generate spec.toml -o out --jobs 99999999999", "must be a smaller number"),
        ("generate spec.toml -o out --jobs 0", "must be 1 or more"),
        ("generate spec.toml -o out --stop-after link", "one of expand, compile, fatbin, pack"),
    ],
)
def test_a_wrong_command_line_exits_with_2(run_command, line, complaint):
    result = run_command(*line.split(), status=2)
    assert complaint in result.stderr
    assert not result.stdout
