"""Scalars that do not fit, signs of zero, and limits at infinity."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.fusion.device import Failure

BYTES = np.uint8([0, 100, 200])
SPECIAL = [0.0, -0.0, 1, -1, 3, -3, 0.25, -0.25, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    ("text", "scalars", "message"),
    [
        ("clip(x, 0, n)", {"n": 300}, "'n' is 300, which does not fit in u8"),
        ("maximum(x, n)", {"n": -1}, "'n' is -1, which does not fit in u8"),
        ("x + u64(n)", {"n": -1}, "does not fit in u64"),
        ("x + n * m", {"n": 16, "m": 16}, "'n' is 16 and 'm' is 16, giving 256, which"),
        ("x + -n", {"n": 1}, "giving -1"),
        ("x + where(x > 0, n, 0)", {"n": 256}, "'n' is 256"),
        ("f32(x) + n ** 9", {"n": 1000}, "a number beyond 64 bits"),
        ("x + n * where(x > 0, 1, 2)", {"n": 200}, "chosen on the device"),
    ],
)
def test_a_scalar_that_does_not_fit_is_refused(emulator, text, scalars, message):
    with pytest.raises(Failure, match=message):
        emulator.compute(text, x=BYTES, **scalars)


def test_scalars_are_judged_as_python_computes_them(emulator):
    text = "maximum(x, abs(n) // m + n % m - (n & 3) ** 2)"
    for n, m in itertools.product([-900, -7, 0, 12, 255, 1024], [-4, 1, 4]):
        value = abs(n) // m + n % m - (n & 3) ** 2
        if 0 <= value < 256:
            assert_array_equal(emulator.compute(text, x=BYTES, n=n, m=m), np.maximum(BYTES, value))
        else:
            with pytest.raises(Failure, match=f"giving {value},"):
                emulator.compute(text, x=BYTES, n=n, m=m)
    assert emulator.compute("x < n", x=BYTES, n=300).all()
    assert_array_equal(emulator.compute("i32(x) + n", x=BYTES, n=300), [300, 400, 500])


def assert_same_zeros(got, wanted, text):
    assert_array_equal(got == 0, wanted == 0, text)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]), text)
    assert_array_equal(got[~np.isfinite(wanted)], wanted[~np.isfinite(wanted)], text)
    assert np.isfinite(got[np.isfinite(wanted)]).all(), text


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_zeros_and_infinities_are_numpys(device, dtype):
    a, b = np.array([*itertools.product(SPECIAL, repeat=2)], dtype).T.copy()
    binary = ["add", "subtract", "multiply", "divide", "floor_divide", "mod", "fmod", "power"]
    unary = [
        "negative",
        "absolute",
        "sign",
        "square",
        "reciprocal",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "sqrt",
    ]
    unary += ["exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "tanh"]
    calls = {f"{name}(a, b)": (name, a, b) for name in binary}
    calls |= {f"{name}(a)": (name, a) for name in unary}
    outputs = {f"y{number}": np.empty_like(a) for number in range(len(calls))}
    device.evaluate(
        "; ".join(map(" = ".join, zip(outputs, calls, strict=True))), a=a, b=b, **outputs
    )
    for got, (text, (name, *arguments)) in zip(outputs.values(), calls.items(), strict=True):
        with np.errstate(all="ignore"):
            assert_same_zeros(got, getattr(np, name)(*arguments), text)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_negative_zero_is_the_lesser(device, dtype):
    a, low, high = np.array([0.0, -0.0], dtype), np.ones(2, dtype), np.ones(2, dtype)
    device.evaluate("low = minimum(a, -a); high = maximum(a, -a)", a=a, low=low, high=high)
    assert np.signbit([*low, *high]).tolist() == [True, True, False, False]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_activations_reach_their_limits(device, dtype):
    most = np.finfo(dtype).max
    x = np.array([-np.inf, -most, most, np.inf, np.nan], dtype)
    ramp, step = [0, 0, most, np.inf, np.nan], [0, 0, 1, 1, np.nan]
    wanted = {"relu": ramp, "gelu": ramp, "silu": ramp, "sigmoid": step, "sig2": step}
    outputs = {f"of_{name}": np.ones_like(x) for name in wanted}
    device.evaluate("; ".join(f"of_{name} = {name}(x)" for name in wanted), x=x, **outputs)
    for name, values in wanted.items():
        assert_array_equal(outputs[f"of_{name}"], np.array(values, dtype), name)
