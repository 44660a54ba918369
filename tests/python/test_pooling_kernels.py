"""Ties, infinities and NaN in each family of pooling kernels, against a loop over the windows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww

# The image, window, stride and padding. With 8 channels last, they reach pool_2x2, pool_sliding at
# both strides, pool_whole and pool_portable.
GEOMETRIES = [
    ((4, 8), (2, 2), 2, 0),
    ((9, 5), (3, 3), 1, 1),
    ((9, 8), (3, 3), 2, 0),
    ((7, 10), (3, 3), 2, 2),
    ((5, 7), (5, 7), 1, 0),
    ((6, 7), (2, 4), 1, 1),
]
AXES = {"channels_first": (0, 1, 2, 3), "channels_last": (0, 2, 3, 1), "batch_last": (1, 2, 3, 0)}

pytestmark = [
    pytest.mark.emulator,
    pytest.mark.parametrize("geometry", GEOMETRIES),
    pytest.mark.parametrize("layout", AXES),
    pytest.mark.parametrize("dtype", [np.float16, np.float32]),
]


def windows_of(image, window, stride, padding):
    """Each output's place, with the slices of the input that its window holds."""
    counts = [
        (size + 2 * padding - side) // stride + 1 for size, side in zip(image, window, strict=True)
    ]
    for place in np.ndindex(*counts):
        starts = [index * stride - padding for index in place]
        yield (
            place,
            tuple(slice(max(at, 0), at + side) for at, side in zip(starts, window, strict=True)),
        )


def both_passes(x, gradient, geometry, layout, mode):
    """Takes and returns channels first. `gradient` has a value for each image and channel."""
    _, window, stride, padding = geometry
    options = {"mode": mode, "stride": stride, "padding": padding, "layout": layout}
    there, back = AXES[layout], np.argsort(AXES[layout])
    stored = x.transpose(there).copy()
    y = ww.pool(stored, window, **options)
    dy = np.broadcast_to(gradient[..., None, None].transpose(there), y.shape).copy()
    return y.transpose(back), ww.pool_gradient(stored, dy, window, **options).transpose(back)


def test_the_first_greatest_wins_among_special_values(geometry, layout, dtype):
    random = np.random.default_rng(1)
    values = [-np.inf, -1, -0.0, 0.0, np.finfo(dtype).smallest_subnormal, 1, np.inf, np.nan]
    # Each channel draws from one value more, so the first is all -Inf, which padding must not beat.
    choices = random.integers(0, np.arange(1, 9)[:, None, None], (8, 8, *geometry[0]))
    x = np.array(values, dtype)[choices]
    gradient = random.integers(1, 9, (8, 8)).astype(dtype)
    gradient[0] = np.inf
    y, dx = both_passes(x, gradient, geometry, layout, "max")
    expected = np.zeros_like(x)
    for place, inside in windows_of(*geometry):
        assert_array_equal(y[..., *place], x[..., *inside].max((2, 3)))
        for n, c in np.ndindex(8, 8):
            window = x[n, c, *inside]
            winner = np.unravel_index(window.argmax(), window.shape)
            expected[n, c, *inside][winner] += gradient[n, c]
    assert_array_equal(dx, expected)


def test_an_infinity_reaches_only_its_own_averages(geometry, layout, dtype):
    x = np.ones((8, 8, *geometry[0]), dtype)
    x[:, 0, 0, 0] = x[:, 1, -1, -1] = np.inf
    y, _ = both_passes(x, np.ones((8, 8), dtype), geometry, layout, "average")
    for place, inside in windows_of(*geometry):
        assert_allclose(y[..., *place], x[..., *inside].mean((2, 3)), rtol=2e-7)


def test_a_window_of_zeros_has_no_l2_gradient(geometry, layout, dtype):
    x = np.zeros((8, 8, *geometry[0]), dtype)
    gradient = np.resize(np.array([np.inf, np.nan, 1], dtype), (8, 8))
    for result in both_passes(x, gradient, geometry, layout, "l2"):
        assert_array_equal(result, 0)
