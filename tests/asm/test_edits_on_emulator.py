"""The edits of test_on_device.py, with the emulator as the judge."""

import numpy as np
import pytest

from tests.asm import edits, tools

# `run` cannot put a tensor map in global memory, and the emulator does not call through a register.
UNSUPPORTED = ("tensor_copy", "system_call", "indirect_calls")
NAMES = [name for name in edits.NAMES if name not in UNSUPPORTED]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    np.save(folder / "in.npy", np.random.default_rng(1).uniform(-1, 1, 1 << 21).astype(np.float32))
    np.save(folder / "zeros.npy", np.zeros(2048, np.uint32))
    for edit in ["original", *edits.CHANGES]:
        (folder / edit).write_bytes(edits.version(edit))
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_nvcc_kernels_give_the_same_bits(folder, name):
    def result(edit):
        arguments = (f"{folder}/zeros.npy:{folder}/out.npy", folder / "in.npy", 5, "null")
        launch = ("--kernel", name, "--grid", 2, "--block", 128, "--device", "emulator")
        tools.succeed(tools.COMMAND, "run", folder / edit, *arguments, *launch)
        return np.load(folder / "out.npy")

    expected = result("original")
    assert len(np.unique(expected)) > 4
    for edit in edits.CHANGES:
        assert np.array_equal(result(edit), expected), edit
