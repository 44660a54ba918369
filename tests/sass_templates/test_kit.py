"""The headers of sass_templates/common, on the emulator."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.asm import tools


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("kit") / "kit.cubin"
    flags = ["-cubin", "-arch=sm_90", "-std=c++20", "-I", tools.ROOT / "sass_templates"]
    tools.succeed(tools.tool("nvcc"), *flags, Path(__file__).with_name("kit.cu"), "-o", path)
    return path


@pytest.fixture
def run(run_command, cubin, tmp_path, monkeypatch):
    """Saves `array` as in.npy, and returns out.npy, or what a failed run printed."""
    monkeypatch.chdir(tmp_path)

    def launch(kernel, array, *words, status=0):
        np.save("in.npy", array)
        result = run_command(
            "run", cubin, "--kernel", kernel, "--device", "emulator", *words, status=status
        )
        return result.stderr if status else np.load("out.npy")

    return launch


@pytest.mark.parametrize("bits", [32, 64])
def test_division_is_exact_up_to_the_largest_dividend(run, bits):
    most = 2 ** (bits - 1) - 1
    pairs = [
        (dividend, divisor)
        for divisor in (1, 2, 3, 7, 641, 65536, 2**30 + 1, 2**31 - 1)
        for multiple in (divisor, most // divisor * divisor)
        for dividend in (0, multiple - 1, multiple, most)
    ]
    cases = np.array([(a, b, most // b) for a, b in pairs], np.uint64)
    results = run(f"divide_{bits}", cases, "in.npy:out.npy", "--grid", len(cases), "--block", 1)
    assert results[:, :2].tolist() == [list(divmod(a, b)) for a, b in pairs]


@pytest.mark.parametrize(("block", "threads"), [("32", 32), ("16,6", 96), ("1024", 1024)])
@pytest.mark.parametrize("last", [-7, np.nan])
def test_every_thread_gets_each_reduction(run, block, threads, last):
    values = np.random.default_rng(1).integers(-99, 99, threads).astype(np.float32)
    values[-1] = last
    results = run("reduce", values, "in.npy", f"{threads}x3xf32:out.npy", "--block", block)
    assert_array_equal(results[:, 0], values.reshape(-1, 32).sum(1).repeat(32))
    assert_array_equal(results[:, 1:], [[values.sum(), values.max()]] * threads)


def test_a_block_with_a_broken_warp_traps(run):
    words = ["in.npy", "48x3xf32", "--block", 48]
    assert "trap" in run("reduce", np.ones(48, np.float32), *words, status=1)


def test_packets_round_to_nearest_and_skip_what_is_not_wanted(run):
    values = np.random.default_rng(1).normal(size=(5, 8)).astype(np.float16)
    results = run("third", values, "in.npy", "7x8xf16:out.npy", 5, "--block", 7)
    assert_array_equal(results[:5], (values.astype(np.float32) * np.float32(1 / 3)).astype("f2"))
    assert_array_equal(results[5:], 0)


def test_the_next_kernel_starts_only_when_little_is_left(run):
    trips = np.array([30_000], np.int32)
    launch = ["--block", 1, "--dependent"]
    assert run("count_down", trips, "in.npy:out.npy", 0, *launch) == 0
    assert run("count_down", trips, "in.npy:out.npy", 17, *launch) == 0
    assert "gave the signal" in run("count_down", trips, "in.npy", 16, *launch, status=1)
