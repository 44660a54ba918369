"""Random numbers and stochastic rounding."""

import ctypes
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.fusion.device import bf16, from_bf16, poisoned


def draw(device, text, shape, dtype="f4", seed=7, offset=0, **operands):
    out = poisoned(shape, dtype)
    device.evaluate(text, {"random_seed": seed, "random_offset": offset}, **operands, out=out)
    return out


def test_the_generator_is_philox(device):
    """Random123's known answer for a zero key and counter, of which uniform() keeps 24 bits."""
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    assert_array_equal(draw(device, "uniform()", 4, seed=0), (words >> 8) / 2**24)


def test_a_number_depends_on_seed_offset_and_position_alone(device):
    flat = draw(device, "uniform()", 24 * 40)
    views = (poisoned((40, 24), "f4").T, poisoned((24, 41), "f4")[:, 1:], poisoned((24, 40), "f8"))
    for out in views:
        device.evaluate("rand()", {"random_seed": 7}, out=out)
        assert_array_equal(out.ravel(), flat)
    for out in (poisoned((3, 321), "f4")[:, 1:], poisoned((2, 324), "f4")[:, :321]):
        device.evaluate("rand()", {"random_seed": 7}, out=out)
        assert_array_equal(out.ravel(), flat[: out.size])
    for change in ({"seed": 8}, {"seed": 7 + 2**32}, {"offset": 1}, {"offset": 2**32}):
        assert abs(np.corrcoef(flat, draw(device, "uniform()", flat.size, **change))[0, 1]) < 0.15


def test_an_offset_on_the_device_is_added(device):
    address = device.allocate(8)
    five = ctypes.byref(ctypes.c_uint64(5))
    device.call("ww_copy_to_device", ctypes.c_void_p(address), five, ctypes.c_size_t(8))
    out = poisoned(64, "f4")
    options = {"random_seed": 7, "random_offset": 2, "random_offset_pointer": address}
    device.evaluate("uniform()", options, out=out)
    device.call("ww_free", ctypes.c_void_p(address))
    assert_array_equal(out, draw(device, "uniform()", 64, offset=7))


def test_distributions(device):
    count = 2**16
    u, z, kept = poisoned(count, "f4"), poisoned(count, "f4"), poisoned(count, "?")
    text = "u = uniform(); z = normal(); kept = dropout(keep)"
    device.evaluate(text, {"random_seed": 1}, u=u, z=z, kept=kept, keep=0.8)
    assert 0 <= u.min() <= u.max() < 1
    quantiles = (np.arange(count) + 0.5) / count
    normal_shares = (1 + np.vectorize(math.erf)(np.sort(z) / math.sqrt(2))) / 2
    for shares in (np.sort(u), normal_shares):  # Kolmogorov and Smirnov's test, at 0.1%.
        assert abs(shares - quantiles).max() < 1.95 / math.sqrt(count)
    assert kept.mean() == pytest.approx(0.8, abs=4 * 0.4 / math.sqrt(count))
    assert abs(np.corrcoef([u, z, kept, np.roll(u, 1)]) - np.eye(4)).max() < 4 / math.sqrt(count)


@pytest.mark.parametrize(
    ("arguments", "dtype", "value", "spacing"),
    [
        ("f16", "f2", 1.0003, 2**-10),
        ("f16", "f2", -1234.9, 1),
        ("f16", "f2", 5.3 * 2**-24, 2**-24),
        ("f16", "f2", -0.1 * 2**-24, 2**-24),
        ("bf16", bf16, 3.01e30, 2.0**94),
        ("f16, bits=3", "f2", 1.03, 2**-3),
        ("bits=15", "f4", 1.00001, 2**-15),
    ],
)
def test_stochastic_rounding_repeats_and_is_unbiased(device, arguments, dtype, value, spacing):
    x = np.full(2**14, value, "f4")
    text = f"stochastic_round(x, {arguments})"
    got = draw(device, text, x.shape, dtype, x=x)
    assert_array_equal(got, draw(device, text, x.shape, dtype, x=x))
    steps = (from_bf16(got) if dtype is bf16 else got).astype("d") / spacing
    exact = float(x[0]) / spacing
    assert set(steps) == {math.floor(exact), math.ceil(exact)}
    assert steps.mean() == pytest.approx(exact, abs=4 * 0.5 / math.sqrt(x.size))


def test_stochastic_rounding_leaves_what_is_representable(device):
    x = np.arange(0, 2**16, 4, dtype="u2").view("f2")
    assert_array_equal(draw(device, "stochastic_round(x, f16)", x.shape, "f2", x=x.astype("f4")), x)
