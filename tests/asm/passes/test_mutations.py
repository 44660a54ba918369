"""Breaks a shipped kernel in every small way. With -s, it prints what was caught.

Every wait and stall that the assembler wrote counts as needed, but for two kinds that serve speed.
"""

import re
from collections import Counter

import pytest

from tests.asm import tools
from tests.asm.passes.mutants import Original

VARIANT = "gemm_ffma_f32_nn_32x32x*_a16"
QUEUED = re.compile(r"\b(LD[CGS]|LDGSTS|LDGDEPBAR|ST[GS]|S2U?R|MUFU)\b")


@pytest.fixture(scope="module")
def source(run_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expanded")
    spec = tools.ROOT / "sass_templates/default.toml"
    choice = ("--arch", "sm_90a", "--only", VARIANT, "--stop-after", "expand")
    run_command("generate", spec, "-o", folder, *choice)
    return min(folder.glob(f"sources/{VARIANT}.sass"))


@pytest.fixture(scope="module")
def original(source):
    return Original(source.read_text())


@pytest.fixture(scope="module")
def verdicts(original):
    mutants = list(original.mutants())
    result = dict(zip(mutants, original.findings(mutants), strict=True))
    print(Counter((mutant.kind, *sorted(kinds)) for mutant, kinds in result.items()))
    return result


def test_the_original_has_no_findings(original):
    assert original.findings([None]) == [set()]


def test_every_shorter_stall_is_caught_or_harmless(original, verdicts):
    stalls = {mutant: kinds for mutant, kinds in verdicts.items() if mutant.kind == "stall"}
    assert len(stalls) > 50
    for survivor in (mutant for mutant, kinds in stalls.items() if not kinds):
        # Only the spacing of two queued instructions may be spare: the hardware interlocks them.
        pair = original.lines[survivor.index : survivor.index + 2]
        assert "stall=3" in survivor.line and all(map(QUEUED.search, pair)), survivor


def test_every_dropped_wait_is_caught_or_harmless(
    run_command, source, original, verdicts, tmp_path
):
    waits = {mutant: kinds for mutant, kinds in verdicts.items() if mutant.kind == "wait"}
    assert len(waits) > 50
    for survivor in (mutant for mutant, kinds in waits.items() if "missing_wait" not in kinds):
        # Only a wait on the way into a loop may be spare: it is there for speed.
        ahead = original.lines[survivor.index : survivor.index + 2]
        assert ahead[1].endswith(":") or "BRA" in ahead[0], survivor
        source.write_text(".target sm_90a\n" + original.kernel(source.stem, survivor))
        run_command("generate", source.parents[1], "-o", tmp_path)
        run_command("verify", "--device", "emulator", "--catalog", tmp_path)
