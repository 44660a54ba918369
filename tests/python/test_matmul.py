"""matmul and linear, on NumPy arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 3)),
        ((7,), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (7,)),
        ((2, 3, 5, 7), (7, 3)),
        ((7,), (2, 7, 3)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((0, 7), (7, 3)),
        ((5, 0), (0, 3)),
        ((0, 2, 5, 7), (2, 7, 3)),
    ],
)
def test_shapes_are_numpys(integers, left, right):
    a, b = integers(*left), integers(*right)
    assert_array_equal(ww.matmul(a, b), np.asarray(a @ b), strict=True)


def scattered(data, generator, shape):
    """A view with a contiguous last or next-to-last axis, and the rest in any order."""
    rank = len(shape)
    unit = data.draw(st.sampled_from([rank - 1, rank - 2]))
    order = [*data.draw(st.permutations([axis for axis in range(rank) if axis != unit])), unit]
    room = [shape[axis] + data.draw(st.sampled_from([0, 0, 1])) for axis in order]
    whole = generator.integers(-3, 4, room).astype(np.float32)
    view = whole.transpose(np.argsort(order))[tuple(slice(-extent, None) for extent in shape)]
    return whole, view[::-1] if rank > 2 and data.draw(st.booleans()) else view


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_strides_and_nothing_else_is_written(data):
    generator = np.random.default_rng(2)
    m, n, k = (data.draw(st.integers(1, 4)) for _ in range(3))
    batch = data.draw(st.lists(st.integers(1, 2), max_size=2))
    _, a = scattered(data, generator, (*batch, m, k))
    _, b = scattered(data, generator, (*batch[data.draw(st.integers(0, 2)) :], k, n))
    whole, out = scattered(data, generator, (*batch, m, n))
    bias = generator.integers(-3, 4, data.draw(st.sampled_from([(n,), (m, 1)]))).astype(np.float32)
    before, expected = out.copy(), a @ b + 2 * out + bias
    untouched = whole.copy()
    assert ww.matmul(a, b, bias=bias, c=out, beta=2, out=out) is out
    assert_array_equal(out, expected)
    out[...] = before
    assert_array_equal(whole, untouched)


def test_epilogue(integers):
    a, b, c, bias = integers(2, 5, 7), integers(2, 7, 3), integers(5, 3), integers(3)
    relu = lambda x: np.maximum(x, 0)  # noqa: E731
    options = {"c": c, "bias": bias, "activation": "relu", "alpha": np.float32(0.5), "beta": -2}
    assert_array_equal(ww.matmul(a, b, **options), relu(0.5 * a @ b - 2 * c + bias))
    after = ww.matmul(a, b, **options, c_after_activation=True)
    assert_array_equal(after, relu(0.5 * a @ b + bias) - 2 * c)
    assert_array_equal(ww.matmul(a, b, sum_batch=True), (a @ b).sum(0))
    assert_array_equal(ww.matmul(a, b, alpha=np.array([3], np.float32)), 3 * a @ b)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (1, 3), (5, 1), (2, 1, 3), (2, 5, 1), (2, 1, 1)])
@pytest.mark.parametrize("right", [(7, 3), (2, 7, 3)])
def test_c_broadcasts(integers, shape, right):
    a, b, c = integers(2, 5, 7), integers(*right), np.asarray(integers(*shape))
    assert_array_equal(ww.matmul(a, b, c=c, beta=0.5), a @ b + 0.5 * c)
    by_columns = np.empty((2, 3, 5), np.float32).mT
    ww.matmul(a, b, c=np.broadcast_to(c, by_columns.shape), beta=-2, out=by_columns)
    assert_array_equal(by_columns, a @ b - 2 * c)


def test_types(integers):
    a, b = integers(16, 32, dtype=np.float16), integers(32, 16, dtype=np.float16)
    assert_array_equal(ww.matmul(a, b), a @ b, strict=True)
    assert_array_equal(ww.matmul(a, b, dtype="f32"), (a @ b).astype(np.float32), strict=True)
    whole = ww.matmul(a.astype(np.int8), b.astype(np.int8))
    assert_array_equal(whole, (a @ b).astype(np.int32), strict=True)


def test_eight_bit_floats_with_scales(integers):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    a, b, rows, columns = integers(4, 32), integers(32, 8), integers(4, 1), integers(8)
    narrow = a.astype(ml_dtypes.float8_e4m3fn), b.astype(ml_dtypes.float8_e5m2)
    out = np.empty((8, 4), np.float32).T
    ww.matmul(*narrow, scale_a=rows, scale_b=columns, out=out)
    assert_array_equal(out, rows * (a @ b) * columns)
    assert ww.matmul(*narrow).dtype == ml_dtypes.bfloat16


def test_stochastic_rounding_differs_across_a_batch_of_several_launches():
    a, b = np.full((2, 1, 8, 1), 1.25, np.float32), np.ones((2, 1, 16), np.float32)
    result = ww.matmul(a, b, stochastic_round=1, random_seed=3)
    assert set(result.flat) == {1, 1.5}
    assert len({matrix.tobytes() for matrix in result.reshape(4, -1)}) == 4
    assert_array_equal(ww.matmul(a, b, stochastic_round=1, random_seed=3), result)


def test_linear(integers):
    x, weight, bias, residual = integers(2, 5, 7), integers(3, 7), integers(3), integers(2, 5, 3)
    inner = x @ weight.T + bias
    result = ww.linear(x, weight, bias, activation="silu", residual=residual)
    assert_allclose(result, inner / (1 + np.exp(-inner)) + residual, rtol=1e-5, atol=1e-5)
    with pytest.raises(ValueError, match=r"x has the shape \(2, 5, 7\) and weight has \(7, 3\)"):
        ww.linear(x, weight.T)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


SQUARE = ones(4, 4)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": [[1.0]]}, TypeError, "a is a list"),
        ({"b": None}, TypeError, "b is a NoneType"),
        ({"a": ones(4, 4, dtype=float)}, TypeError, "a has the type float64"),
        ({"a": ones(4, 4, dtype=np.complex64)}, TypeError, "a has the type complex64"),
        ({"a": ones(4, 4, dtype=">f4")}, TypeError, "a has the type >f4"),
        ({"b": ones(4, 4, dtype=np.float16)}, TypeError, "b has the type float16, but a has"),
        ({"b": ones(5, 4)}, ValueError, r"shape \(4, 4\) and b has \(5, 4\)"),
        ({"a": ones(2, 4, 4), "b": ones(3, 4, 4)}, ValueError, "must broadcast"),
        ({"a": ones()}, ValueError, r"a has the shape \(\)"),
        ({"a": ones(8, 8)[::2, ::2]}, ValueError, r"a has the strides \(16, 2\)"),
        ({"b": SQUARE[::-1]}, ValueError, r"b has the strides \(-4, 1\)"),
        ({"a": ones(65, dtype="u1")[1:].view("f4").reshape(4, 4)}, ValueError, "a is not aligned"),
        ({"out": ones(4, 5)}, ValueError, r"out has the shape \(4, 5\)"),
        ({"out": np.broadcast_to(ones(4), (4, 4))}, ValueError, "out is read-only"),
        ({"out": SQUARE}, ValueError, "out may share memory with a"),
        ({"out": ones(4, 4), "dtype": np.float16}, TypeError, "out has the type float32"),
        ({"c": ones(4, 4).T}, ValueError, r"c has the strides \(1, 4\)"),
        ({"c": ones(9)}, ValueError, r"c has the shape \(9,\)"),
        ({"bias": ones(3)}, ValueError, r"bias has the shape \(3,\)"),
        ({"bias": ones(8)[::2]}, ValueError, r"bias has the strides \(2,\)"),
        ({"alpha": ones(2)}, ValueError, r"alpha has the shape \(2,\)"),
        ({"activation": "tanh"}, ValueError, "activation is 'tanh'"),
        ({"stream": "default"}, TypeError, "stream is 'default'"),
    ],
)
def test_a_mistake_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        ww.matmul(**{"a": SQUARE, "b": ones(4, 4)} | changes)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": ones(3, 4, dtype=np.float16)}, "weight has the type float16, but x has"),
        ({"weight": ones(6, 8)[::2, ::2]}, r"weight has the strides \(16, 2\) .* \(3, 4\)"),
        ({"residual": ones(4, 4)}, r"residual has the shape \(4, 4\)"),
        ({"residual": ones(3, 4).T}, "residual has the strides"),
    ],
)
def test_a_mistake_in_linear_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ww.linear(**{"x": SQUARE, "weight": ones(3, 4)} | changes)


def test_numpys_true_keeps_all_bits():
    a, b = ww.to_device(np.full((1, 1), 1.25, np.float16)), ww.to_device(ones(1, 1, dtype="f2"))
    assert ww.matmul(a, b, stochastic_round=np.True_).get() == 1.25
