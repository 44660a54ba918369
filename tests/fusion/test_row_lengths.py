"""Rows so short that a thread holds several, and so long that their sums are taken online."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fusion.device import poisoned

SOFTMAX = "e = exp(x - max(x, axis=1)); e / sum(e, axis=1)"
NORMALIZE = "(x - mean(x, axis=1)) * rsqrt(var(x, axis=1) + 1e-5)"
SUMS = "total = sum(exp(x - max(x, axis=1)), axis=1); variance = var(x, axis=1)"
SHARED_BYTES = 240_000  # More than any chip can stage.


@pytest.fixture
def many(request):
    """More rows than the device has threads, with one block on each SM."""
    return 1000 if request.node.callspec.params["device"] == "emulator" else 60_000


@pytest.mark.parametrize(
    ("dtype", "length", "extra"),
    [("f2", 3, 0), ("f2", 2, 7), ("f2", 15, 1), ("f4", 7, 3), ("f8", 3, 1), ("u1", 3, 5)],
)
def test_short_rows_with_every_kind_of_operand(device, random, many, dtype, length, extra):
    rows = many + extra
    x = random.integers(0, 9, (rows + 8, length)).astype(dtype)
    before, inner = x.copy(), x[:rows]
    gain, scale = np.arange(length, dtype=dtype), random.integers(0, 3, (rows, 1)).astype(dtype)
    total, where, is_top = poisoned(rows, "f4"), poisoned(rows, "i8"), poisoned(inner.shape, "?")
    text = """total = sum(x * gain, 1); where = argmax(x, 1); is_top = x == max(x, 1)
              x = (x - min(x, 1)) * scale + index(axis=1)"""
    device.evaluate(text, x=inner, gain=gain, scale=scale, total=total, where=where, is_top=is_top)
    old = before[:rows]
    assert_array_equal(total, (old * gain).sum(1, dtype="f4"))
    assert_array_equal(where, old.argmax(1))
    assert_array_equal(is_top, old == old.max(1, keepdims=True))
    assert_array_equal(inner, (old - old.min(1, keepdims=True)) * scale + gain)
    assert_array_equal(x[rows:], before[rows:])


@pytest.mark.parametrize(
    "view", [np.s_[:, :-8], np.s_[0, 1:], np.s_[:, :-3], np.s_[0, :, :2], np.s_[0, ::-1]], ids=str
)
def test_short_rows_of_a_view(device, random, many, view):
    x = random.integers(0, 9, (2, many, 3)).astype("f2")[view]
    assert_array_equal(device.compute("x - max(x, -1)", x=x), x - x.max(-1, keepdims=True))


def test_short_rows_keep_random_numbers_and_gathers(device, random, many):
    x, labels = np.float32(random.integers(0, 9, (many, 3))), random.integers(0, 3, (many, 1))
    mask = device.compute("(0 * x + 1) * dropout(0.5)", x=x)
    got = device.compute("sum(x * dropout(0.5), 1) - take_along_axis(x, i, axis=1)", x=x, i=labels)
    assert_array_equal(got, (x * mask).sum(1, keepdims=True) - np.take_along_axis(x, labels, 1))


def test_special_values_stay_in_their_short_row(device, many):
    x = np.zeros((many, 3), "f2")
    x[1, 2], x[3, 0], x[5], x[6, :2] = np.nan, np.inf, -np.inf, -np.inf
    expected = np.full(x.shape, 1 / 3, "f2")
    expected[[1, 3, 5]], expected[6] = np.nan, (0, 0, 1)
    assert_array_equal(device.compute(SOFTMAX, x=x), expected)


def online_sums(device, x):
    total, variance = poisoned(len(x), "f8"), poisoned(len(x), "f8")
    device.evaluate(SUMS, x=x, total=total, variance=variance)
    return total, variance


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_online_sums_are_as_exact_as_two_passes(device, random, dtype):
    noise = random.standard_normal(SHARED_BYTES // np.dtype(dtype).itemsize + 3)
    ramp = np.linspace(0, 1, len(noise))
    outlier = np.where(ramp == 0, 1e4, noise)
    x = np.array([noise, ramp, -40 * ramp, 300 * ramp, 4096 + noise, outlier], dtype)
    total, variance = online_sums(device, x)
    wide, unit = x.astype(np.longdouble), np.finfo(dtype).eps
    assert_allclose(total, np.exp(wide - wide.max(1, keepdims=True)).sum(1), rtol=4 * unit)
    # The mean's own rounding adds its square.
    assert_allclose(variance, wide.var(1), rtol=4 * unit, atol=(2 * unit * wide.mean(1)).max() ** 2)


def test_online_sums_of_special_values(device):
    x = np.zeros((9, SHARED_BYTES // 4), "f4")
    x[0], x[1, :-1], x[2, 777], x[3, 31_000] = -np.inf, -np.inf, np.inf, np.nan
    x[4], x[5, ::2], x[5, 1::2] = 2.0**100, 1e30, -1e30
    x[6, :2], x[7], x[8, 5] = (3e38, -3e38), np.finfo("f4").min, 200
    total, variance = online_sums(device, x)
    count, nan, inf = x.shape[1], np.nan, np.inf
    assert_array_equal(total, [nan, 1, nan, nan, count, count / 2, 1, count, 1])
    assert_array_equal(variance[:8], [nan, nan, nan, nan, 0, inf, inf, inf])


@pytest.mark.parametrize("rows", [1, 9])  # Split among blocks, and not.
def test_passes_before_and_after_an_online_sum(device, random, rows):
    x = random.standard_normal((rows, SHARED_BYTES // 4 + 1)).astype("f4")
    text = "d = x - min(x, 1); z = (d - mean(d, 1)) / std(d, 1); z / max(abs(z), 1)"
    centred = x - x.mean(1, keepdims=True, dtype="d")
    expected = centred / abs(centred).max(1, keepdims=True)
    assert_allclose(device.compute(text, x=x), expected, atol=1e-6)


@pytest.fixture
def profile(run_command, library, tmp_path):
    """The emulator's counts for an expression of an f16 matrix, for each element."""

    def run(text, shape):
        program = f"""import numpy, tests.fusion.device as d
d.Device({str(library)!r}, "gpu").compute({text!r}, x=numpy.ones({shape}, "f2"))"""
        report = tmp_path / "profile.json"
        options = ["--profile", "--page", tmp_path / "profile.html", "--json", report]
        root = Path(__file__).parents[2]
        run_command("emulate", *options, "--", sys.executable, "-c", program, PYTHONPATH=root)
        (counts,) = json.loads(report.read_text())["profile"]
        return {name: counts[name] / np.prod(shape) for name in ("lanes", "bytes_used")}

    return run


@pytest.mark.parametrize("text", [SOFTMAX, NORMALIZE])
def test_short_rows_take_few_instructions_and_long_ones_two_reads(profile, text):
    assert profile(text, (4096, 3))["lanes"] < 20
    assert profile(text, (1, 2**17))["bytes_used"] == pytest.approx(3 * 2, rel=0.02)
