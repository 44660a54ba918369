"""Each of NumPy's functions that random expressions do not draw, against NumPy's own."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fusion.device import Failure

SPECIAL = [-np.inf, -900, -2.5, -1, -0.5, -0.0, 0, 1e-3, 0.5, 1, 1.5, 2.67, 11, 6e4, np.inf, np.nan]
UNARY = """isinf isposinf isneginf signbit nan_to_num positive fix round cbrt log10 tan sinh cosh
arcsin arccos arctan arcsinh arccosh arctanh radians degrees logical_not"""
BINARY = """arctan2 hypot copysign heaviside fmin fmax logaddexp logaddexp2 logical_and logical_or
logical_xor"""
BITWISE = "left_shift right_shift bitwise_and bitwise_or bitwise_xor"


def check(device, calls, rtol=0.0, **operands):
    """One kernel computes all the calls, which are valid Python too."""
    outputs = {
        f"y{i}": device.empty_result(call, **used(call, operands)) for i, call in enumerate(calls)
    }
    text = "\n".join(f"{name} = {call}" for name, call in zip(outputs, calls, strict=True))
    device.evaluate(text, **used(text, operands), **outputs)
    for call, got in zip(calls, outputs.values(), strict=True):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            wanted = eval(call, vars(np) | operands)
        assert_allclose(got.reshape(wanted.shape), wanted, rtol=rtol, err_msg=call, strict=True)


def used(text, operands):
    names = compile(text, "", "exec").co_names
    return {name: value for name, value in operands.items() if name in names}


@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 2e-3), ("f4", 1e-6), ("f8", 1e-14)])
def test_real_functions_at_special_values(device, dtype, rtol):
    a, b = (x.ravel() for x in np.meshgrid(*[np.array(SPECIAL, dtype)] * 2))
    check(device, [f"{name}(a)" for name in UNARY.split()], rtol, a=a[: len(SPECIAL)])
    check(device, [f"{name}(a, b)" for name in BINARY.split()], rtol, a=a, b=b)


def test_rounding_to_decimals_and_functions_of_integers(device):
    a, i = np.array(SPECIAL, "f4"), np.arange(-75, 85, 10, dtype="i2")
    calls = ["round(a, 2)", "around(a, decimals=-1)", "round(i)", "round(i, -1)", "nan_to_num(i)"]
    check(device, [*calls, "isinf(i)", "signbit(i)", "copysign(i, a)", "fmax(i, 3)"], a=a, i=i)
    calls = ["hypot(i, 3)", "arctan2(1, i)", "float_power(i, 2)", "sinc(i / 7)"]
    check(device, calls, 1e-6, i=i[i % 7 != 0])
    assert_allclose(device.compute("erfc(a)", a=a[2:12]), [*map(math.erfc, a[2:12])], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8"])
def test_shifts_by_any_count(device, dtype):
    values = np.array([-128, -7, -1, 0, 1, 3, 7, 8, 15, 16, 63, 64, 127]).astype(dtype)
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    calls = ["a << 1 + 1 & b >> 1", "a & (1 << 6) - (-8 >> 2)", "invert(a)"]
    check(device, [*(f"{name}(a, b)" for name in BITWISE.split()), *calls], a=a, b=b)


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(device, random, axis):
    x = random.uniform(0.9, 1.1, (37, 301)).astype("f4")
    holes = np.where(random.random(x.shape) < 0.2, np.nan, x)
    holes[3] = holes[:, 5] = np.nan
    i = random.choice(np.array([-1, 1, 1, 3], "i1"), x.shape)
    calls = ["prod(x", "prod(i", "ptp(x", "any(x > 1.099", "all(x < 1.099", "all(i"]
    calls += ["count_nonzero(i + 1", "var(x, ddof=1", "std(x, ddof=k"]
    check(device, [f"{call}, axis={axis})" for call in calls], 1e-5, x=x, i=i, k=2.5)
    calls = [f"nan{name}(x, axis={axis})" for name in ("sum", "mean", "min", "max")]
    check(device, calls, 1e-5, x=holes)


def test_reductions_of_nothing_and_of_a_long_row(device):
    check(device, ["prod(x, axis=1)", "any(x, axis=1)", "all(x, axis=1)"], x=np.ones((3, 0), "f4"))
    check(device, ["prod(x)"], x=np.resize(np.array([3, 5, 7], "u8"), 100_001))
    assert_array_equal(device.compute("var(x, ddof=3)", x=np.array([1, 2], "f4")), [np.inf])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mean(x, ddof=1)", "mean takes no ddof"),
        ("round(x, x)", "decimals must be an integer literal"),
        ("x << 1", "<< and >> take integers"),
        ("x + (1 << -1)", "must not be negative"),
    ],
)
def test_a_mistake_is_named(emulator, text, message):
    with pytest.raises(Failure, match=message):
        emulator.compute(text, x=np.ones(3, "f4"))
