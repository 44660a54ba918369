"""Convolution and pooling, against sums over NumPy's sliding windows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww

ORDERS = {"channels_first": (0, 1, 2, 3), "channels_last": (0, 2, 3, 1), "batch_last": (1, 2, 3, 0)}
GEOMETRY = {"stride": (2, 1), "padding": (1, 0)}


def correlate(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), w.shape[2:], (2, 3))
    return np.einsum("ncpqrs,kcrs->nkpq", windows[:, :, ::2], w)


@pytest.mark.parametrize("named", ORDERS)
@pytest.mark.parametrize("memory", ORDERS)
def test_three_passes_in_every_order_of_axes_and_memory(integers, named, memory):
    def placed(values):
        dense = ww.to_device(values.transpose(ORDERS[memory]))
        return dense.transpose(*np.argsort(ORDERS[memory])).transpose(*ORDERS[named])

    def fetched(array):
        standard = array.transpose(*np.argsort(ORDERS[named]))
        assert standard.transpose(*ORDERS[memory]).is_contiguous
        return standard.get()

    x, w, dy = integers(2, 3, 6, 5), integers(4, 3, 3, 2), integers(2, 4, 3, 4)
    options = {**GEOMETRY, "layout": named, "direct_only": True}
    assert_array_equal(fetched(ww.conv(placed(x), placed(w), **options)), correlate(x, w))
    # A gradient is the adjoint: its product with any direction is known.
    dx = fetched(ww.conv_input_gradient(placed(dy), placed(w), placed(x).shape, **options))
    dw = fetched(ww.conv_filter_gradient(placed(x), placed(dy), placed(w).shape, **options))
    u, v = integers(*x.shape), integers(*w.shape)
    assert (dx * u).sum() == (correlate(u, w) * dy).sum()
    assert (dw * v).sum() == (correlate(x, v) * dy).sum()


@pytest.mark.emulator
def test_epilogue_and_types(integers):
    x, w = integers(2, 3, 6, 5, dtype=np.float16), integers(4, 3, 3, 2, dtype=np.float16)
    bias, out = integers(4), integers(2, 4, 3, 4)
    expected = np.maximum(2 * correlate(x, w) - out + bias[:, None, None], 0)
    options = {"activation": "relu", "alpha": 2, "addend": out, "beta": -1, "out": out}
    assert ww.conv(x, w, bias, **GEOMETRY, **options) is out
    assert_array_equal(out, expected)
    assert ww.conv(x[:0], w).shape == (0, 4, 4, 4)


@pytest.mark.emulator
def test_pooling(integers):
    x = np.random.default_rng(3).permutation(2 * 4 * 4 * 6).reshape(2, 4, 4, 6).astype(np.float32)
    windows = x.reshape(2, 4, 2, 2, 2, 3)
    assert_array_equal(ww.pool(x, (2, 3)), windows.max((3, 5)))
    assert_allclose(ww.pool(x, (2, 3), mode="l2"), np.sqrt((windows**2).sum((3, 5))), rtol=1e-6)
    assert_array_equal(ww.pool(x, (2, 1, 1)), x.reshape(2, 2, 2, 4, 6).max(2))
    assert_allclose(ww.pool(x[0], 2, mode="average"), x[0].reshape(4, 4, 3, 2).mean(3))
    dy = integers(2, 4, 2, 2)
    chosen = windows == windows.max((3, 5), keepdims=True)
    expected = (chosen * dy[:, :, :, None, :, None]).reshape(x.shape)
    assert_array_equal(ww.pool_gradient(x, dy, (2, 3)), expected)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": ones(2, 3, 5, 5, dtype=np.int8)}, TypeError, "x has the type int8"),
        ({"filter": ones(4, 3, 2, 2, dtype=np.float16)}, TypeError, "filter has the type float16"),
        ({"dtype": np.float16}, TypeError, "dtype is float16"),
        ({"bias": ones(4, dtype=np.float16)}, TypeError, "bias has the type float16"),
        ({"bias": ones(3)}, ValueError, r"bias has the shape \(3,\)"),
        ({"x": ones(5, 5)}, ValueError, r"x has the shape \(5, 5\)"),
        ({"filter": ones(4, 3, 2)}, ValueError, "filter has the shape .* needs 4 axes"),
        ({"groups": 3}, ValueError, "groups = 3"),
        ({"filter": ones(4, 3, 2, 7)}, ValueError, "7"),
        ({"x": ones(2, 3, 5, 10)[..., ::2]}, ValueError, r"x has the strides \(150, 50, 10, 2\)"),
        ({"filter": ones(4, 2, 2, 3).transpose(0, 3, 1, 2)}, ValueError, "filter .* like x"),
        ({"out": ones(2, 4, 5, 5)}, ValueError, r"out .* must have \(2, 4, 4, 4\)"),
        ({"stride": 1.5}, TypeError, "stride is 1.5"),
        ({"padding": "full"}, ValueError, "padding is 'full'"),
        ({"padding": [(1, 2, 3), 0]}, TypeError, r"a pair \(before, after\)"),
        ({"padding": [(-1, 2), 0]}, ValueError, r"padding is \(\(-1, 2\), 0\)"),
        ({"stride": np.array([1, 0])}, ValueError, r"stride is \(1, 0\)"),
        ({"stride": 0}, ValueError, "stride is 0"),
        ({"padding": [1, 1, 1]}, ValueError, r"padding is \(1, 1, 1\)"),
        ({"layout": "nhwc"}, ValueError, "layout is 'nhwc'"),
    ],
)
def test_a_mistake_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        ww.conv(**{"x": ones(2, 3, 5, 5), "filter": ones(4, 3, 2, 2)} | changes)
