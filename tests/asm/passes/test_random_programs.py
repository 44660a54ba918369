"""Random kernels compute the same with and without the passes, on the strict emulator."""

import random
import re

import numpy as np
import pytest

from tests.asm import tools
from tests.asm.passes.mutants import WAIT_FINDINGS, Original
from tests.asm.passes.random_program import SALT, Program, module


def emulate(folder, program, source, kernel, *flags):
    """The command's result, and the kernel's memory afterwards."""
    before, after = folder / "before.npy", folder / "after.npy"
    np.save(before, program.input)
    arguments = (source, f"{before}:{after}", SALT, "--kernel", kernel, "--device", "emulator")
    result = tools.run(tools.COMMAND, "run", *arguments, *flags)
    return result, np.load(after) if result.returncode == 0 else None


def for_target(source, target):
    """sm_8x has no VIADD, and its fp64 and R2UR need scoreboards."""
    if target == "sm_90a":
        return source
    older = re.sub(r"VIADD ([^;\n]*)", r"IADD3 \1, RZ ", source)
    older = re.sub(r"\{= stall=11 \}(?= (@\S+ )?(D[AFM]|R2UR))", "{= stall=11 write=1}", older)
    return older.replace(".target sm_90a", f".target {target}")


@pytest.mark.parametrize(
    ("seed", "target"), list(enumerate(60 * ["sm_90a"] + 5 * ["sm_80", "sm_86", "sm_89"]))
)
def test_the_passes_keep_the_results(seed, target, tmp_path):
    program = Program(seed)
    cubin = tmp_path / "both.cubin"
    cubin.write_bytes(tools.assemble(for_target(module([program]), target)))
    plain, expected = emulate(tmp_path, program, cubin, "plain0")
    assert plain.returncode == 0, plain.stderr
    compiled, actual = emulate(tmp_path, program, cubin, "passes0", "--seed", seed)
    assert compiled.returncode == 0, compiled.stderr
    assert not np.array_equal(expected, program.input)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(("seed", "target"), list(enumerate(4 * ["sm_90a"] + ["sm_80", "sm_86"])))
def test_check_finds_each_dropped_wait_that_the_emulator_finds(seed, target, tmp_path):
    program = Program(seed)
    original = Original(for_target(".target sm_90a\n" + program.for_passes("original"), target))
    waits = [mutant for mutant in original.mutants() if mutant.kind == "wait"]
    verdicts = dict(zip(waits, original.findings(waits), strict=True))
    caught = [mutant for mutant in waits if verdicts[mutant] & WAIT_FINDINGS]

    def faults(mutant):
        source = tmp_path / "mutant.sass"
        source.write_text(original.target + original.kernel("mutant", mutant))
        result, _ = emulate(tmp_path, program, source, "mutant", "--unchecked")
        assert result.returncode in (0, 1), result.stderr
        return result.returncode == 1

    assert not any(faults(mutant) for mutant in waits if mutant not in caught)
    # One run takes one path, so the emulator cannot confirm them all.
    assert sum(map(faults, random.Random(seed).sample(caught, 10))) >= 5
