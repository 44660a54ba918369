"""The verb `run`, on the emulator."""

import re
from pathlib import Path

import numpy as np
import pytest

SCALE = Path(__file__).with_name("scale.sass")
X = np.arange(48, dtype=np.float32).reshape(6, 8)


@pytest.fixture
def run(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)

    def launch(*words, status=0):
        return run_command("run", "--device", "emulator", *words, status=status)

    return launch


@pytest.fixture
def programs(build_folder):
    return build_folder.resolve() / "emulator/programs"


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_a_source_runs_and_leaves_its_input_alone(run, separator):
    result = run(SCALE, *separator, "x.npy:y.npy", "-2", 48)
    assert "ran scale on the emulator" in result.stdout
    np.testing.assert_array_equal(np.load("y.npy"), -2 * X, strict=True)
    np.testing.assert_array_equal(np.load("x.npy"), X)


@pytest.mark.parametrize("chip", [".", "sm_86", "sm_120"])
def test_a_cubin_from_nvcc_fills_a_new_array(run, programs, chip):
    values = np.arange(21 * 37, dtype=np.uint16).reshape(21, 37)
    np.save("in.npy", values)
    launch = ["--kernel", "transpose", "--grid", "3,2", "--block", "16,16", "--seed", 5]
    run(programs / chip / "cooperation.cubin", "37x21xu16:out.npy", "in.npy", 21, 37, *launch)
    np.testing.assert_array_equal(np.load("out.npy"), values.T, strict=True)


def test_tensor_maps(run, programs):
    random = np.random.default_rng(1)
    a, b = (random.integers(-99, 99, (rows, 272), dtype=np.int8) for rows in (64, 8))
    np.save("a.npy", a)
    np.save("b.npy", b)
    arguments = ["a.npy@64x128/128", "b.npy@8x128/128", "64x8xi32:d.npy", 272, 0]
    run(programs / "hopper.cubin", *arguments, "--kernel", "pipeline")
    np.testing.assert_array_equal(np.load("d.npy"), a.astype(int) @ b.T)


def test_tracing_shows_each_write_with_its_line(run):
    result = run(SCALE, "x.npy", 0.5, 48, "--trace", "value", "--trace-thread", 35)
    writes = re.findall(r"thread 35: value = .* or (\S+)f\) at .*scale.sass:(\d+)", result.stdout)
    assert writes == [("35", "15"), ("17.5", "16")]


def test_a_fault_fails_the_run_and_writes_nothing(run):
    result = run(SCALE, "x.npy:y.npy", 2, 49, status=1)
    assert re.search(r"out of bounds.*scale.sass:15.*thread \(48, 0, 0\)", result.stderr, re.DOTALL)
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x.npy", "2"], "takes 3 arguments, not 2"),
        (["x.npy", "2", "1.5"], "argument 3 cannot be '1.5': it must be an integer"),
        (["x.npy", "2", "4294967296"], "does not fit in 4 bytes"),
        (["x.npy", "1e39", "1"], "does not fit in 4 bytes"),
        (["x.npy", "x.npy", "1"], "must be a number"),
        (["8xfloat", "2", "1"], "not a number, a .npy file, or a new array"),
        (["x.npy:y", "2", "1"], "must end in .npy"),
        (["x.npy@2x8", "2", "1"], "the parameter has 8 bytes"),
        (["absent.npy", "2", "1"], "absent.npy"),
        (["x.npy", "2", "1", "--kernel", "other"], "--kernel: scale"),
        (["x.npy", "2", "1", "--grid", "2x2"], "--grid is '2x2'"),
        (["x.npy", "2", "1", "--block", "2048"], "the block is 2048x1x1"),
        (["x.npy", "2", "1", "--trace", "valeu"], "did you mean 'value'"),
        (["x.npy", "2", "1", "--trace", "tid", "--trace-thread", "64"], "outside a block of 64"),
    ],
)
def test_bad_arguments(run, words, message):
    assert message in run(SCALE, *words, status=2).stderr


def test_a_driver_failure_can_be_injected(run, monkeypatch):
    monkeypatch.setenv("WARPWRIGHT_EMULATOR_FAIL", "cuLaunchKernelEx:1:719")
    assert "was injected" in run(SCALE, "x.npy", 2, 48, status=1).stderr


def test_arrays_that_cannot_be_used_as_they_are(run):
    np.save("fortran.npy", np.asfortranarray(X))
    np.save("big_endian.npy", X.astype(">f4"))
    whole = Path("x.npy").read_bytes()
    for length in (0, 7, 40, len(whole) - 1):
        Path(f"cut_{length}.npy").write_bytes(whole[:length])
    for path in set(Path().glob("*.npy")) - {Path("x.npy")}:
        assert "cannot read the array" in run(SCALE, path, 2, 1, status=2).stderr


def test_the_emulator_is_never_a_silent_fallback(run_command):
    words = [SCALE, "null", 2, 0, "--device", "gpu"]
    assert "add --device emulator" in run_command("run", *words, "--seed", 1, status=2).stderr
