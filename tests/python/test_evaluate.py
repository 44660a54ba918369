"""evaluate(): what Python adds to the runtime's expressions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww


def test_the_last_value_is_allocated(integers):
    x = integers(5, 7)
    text = "e = exp(x * scale - max(x,\n axis=1))  # a comment; z = 1\ny = e / sum(e, axis=1)"
    e = np.exp(x / 2)
    result = ww.evaluate(text, x=ww.to_device(x), scale=np.float32(0.5))
    assert_allclose(result.get(), e / e.sum(1, keepdims=True), rtol=1e-5)
    whole = ww.evaluate("sum(i + 1, axis=0)", i=ww.to_device(x.astype(np.int32)), out=None)
    assert_array_equal(whole.get(), (x + 1).sum(0, np.int64, keepdims=True), strict=True)


@pytest.mark.emulator
def test_assigned_operands_are_written_in_place(integers):
    w, g, v = integers(4, 6), integers(6), np.zeros((4, 12), np.float32)
    expected = w - 2 * g
    assert ww.evaluate("v = g * rate; w = w - v", w=w, g=g, v=v[:, ::-2], rate=2) is w
    assert_array_equal(w, expected)
    assert_array_equal(v[:, ::-2], np.broadcast_to(2 * g, (4, 6)))
    assert not v[:, ::2].any()


def test_random_numbers_repeat_only_with_a_seed():
    def draw(**options):
        return ww.evaluate("uniform()", out=ww.empty(16, "f32"), **options).get().tolist()

    assert draw() != draw()
    assert draw(random_seed=1) == draw(random_seed=1) != draw(random_seed=1, random_offset=5)
    on_device = ww.to_device(np.array([5]))
    assert draw(random_seed=1, random_offset=on_device) == draw(random_seed=1, random_offset=5)


def test_mistakes_are_named(integers):
    a = ww.to_device(integers(4))
    for text, operands, error, message in [
        ("a + tahn(a)", {"a": a}, ValueError, "did you mean 'tanh'"),
        ("a + b", {"a": a, "b": a[:3]}, ValueError, "do not broadcast"),
        ("a + b", {"a": a, "b": "1"}, TypeError, "b is a str"),
        ("a + b", {"a": a, "b": 1 << 63}, OverflowError, "b is 9223372036854775808"),
        ("b + 1", {"b": 1}, TypeError, "output must be given"),
        ("rand()", {"out": a, "random_seed": -1}, ValueError, "random_seed is -1"),
        ("", {"a": a}, ValueError, "expression"),
    ]:
        with pytest.raises(error, match=message):
            ww.evaluate(text, **operands)


@pytest.mark.parametrize("flag", [True, np.False_])
def test_a_boolean_scalar_stays_one(flag):
    mask = np.array([True, False])
    result = ww.evaluate(
        "mask & ~max | max(mask, axis=0) & axis", mask=ww.to_device(mask), max=flag, axis=False
    )
    assert_array_equal(result.get(), mask & (not flag), strict=True)
    assert ww.evaluate("t = flag\n(x + t)", x=ww.to_device([1]), flag=flag).get() == 1 + flag
    with pytest.raises(ValueError, match="neither reads nor assigns to 'flag'"):
        ww.evaluate("x * 2", x=ww.to_device([1]), flag=flag)


@pytest.mark.parametrize(
    ("x", "scalar"),
    [
        (np.int8([100]), np.int64(100)),
        (np.float16([1000]), np.float32(100)),
        (np.float32([3]), np.float64(0.1)),
        (np.uint8([3]), np.int8(-2)),
        (np.uint8([1]), np.uint64(2**64 - 1)),
        (np.int8([3]), np.float16(0.5)),
        (np.float16([1000]), 0.5),
    ],
)
def test_numpys_scalars_keep_their_type(x, scalar):
    assert_array_equal(
        ww.evaluate("x * s", x=ww.to_device(x), s=scalar).get(), x * scalar, strict=True
    )
