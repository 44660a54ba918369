"""Unequal padding, dilation, ceil_mode, any power and indices, against loops and PyTorch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import warpwright as ww

pytestmark = pytest.mark.emulator


def line(*values):
    return np.array([[values]], np.float32)


@pytest.mark.parametrize(
    ("padding", "pairs"),
    [
        ([(2, 0), (0, 3)], [(2, 0), (0, 3)]),
        ([1, (0, -1)], [(1, 1), (0, -1)]),
        ("same", [(0, 1), (1, 2)]),
        ("same_lower", [(1, 0), (2, 1)]),
        ("valid", [(0, 0), (0, 0)]),
    ],
)
def test_three_passes_with_unequal_ends(integers, padding, pairs):
    def correlate(x, w):
        padded = np.pad(x, [(0, 0), (0, 0), *np.maximum(pairs, 0)])
        cropped = padded[..., : x.shape[3] + sum(pairs[1])]
        windows = sliding_window_view(cropped, w.shape[2:], (2, 3))
        return np.einsum("ncpqrs,kcrs->nkpq", windows[:, :, ::2], w)

    x, w, options = (
        integers(2, 3, 6, 7),
        integers(4, 3, 3, 4),
        {"stride": (2, 1), "padding": padding},
    )
    assert_array_equal(ww.conv(x, w, **options), correlate(x, w), strict=True)
    # A gradient is the adjoint: its product with any direction is known.
    dy, u, v = integers(*correlate(x, w).shape), integers(*x.shape), integers(*w.shape)
    dx = ww.conv_input_gradient(dy, w, x.shape, **options)
    dw = ww.conv_filter_gradient(x, dy, w.shape, **options)
    assert (dx * u).sum() == (correlate(u, w) * dy).sum()
    assert (dw * v).sum() == (correlate(x, v) * dy).sum()


def test_an_output_padding_must_be_below_the_stride_or_the_dilation():
    y, w = line(1, 2, 3), line(1, 10)
    got = ww.conv_input_gradient(y, w, (1, 1, 6), dilation=2)
    assert_array_equal(got, line(1, 2, 13, 20, 30, 0))
    with pytest.raises(ValueError, match=r"output_gradient .* must have \(1, 1, 5\)"):
        ww.conv_input_gradient(y, w, (1, 1, 7), dilation=2)


def test_a_high_power_neither_overflows_nor_vanishes():
    x = line(3e30, -3e30, 1e-30, 0, 0, 0, np.inf, 1, np.nan, 1)
    root = 2 ** (1 / 50)
    assert_allclose(
        ww.pool(x, 2, mode="lp", p=50), line(3e30 * root, 1e-30, 0, np.inf, np.nan), 1e-6
    )
    dx = ww.pool_gradient(x[..., :6].copy(), line(2, 5, np.inf), 2, mode="lp", p=50)
    assert_allclose(dx, line(root, -root, 5, 0, 0, 0), 1e-5)


def test_a_window_that_steps_over_the_input_is_empty():
    x, options = line(7), {"padding": 1, "dilation": 2}
    y, indices = ww.pool(x, 2, return_indices=True, **options)
    assert (y.item(), indices.item()) == (-np.inf, -1)
    assert ww.pool(x, 2, mode="average", **options).item() == 0
    assert ww.pool_gradient(x, line(1), 2, indices=indices, **options).item() == 0


def test_indices_are_written_in_place_and_stand_for_the_input():
    x, out, indices = line(3, 3, 1, 4, 5), line(0, 0, 0), np.zeros((1, 1, 3), np.int64)
    y, given = ww.pool(x, 2, ceil_mode=True, out=out, indices=indices)
    assert y is out
    assert given is indices
    assert (out.ravel().tolist(), indices.ravel().tolist()) == ([3, 4, 5], [0, 3, 4])
    dx = ww.pool_gradient(x * np.nan, line(6, 7, 8), 2, ceil_mode=True, indices=indices)
    assert_array_equal(dx, line(6, 0, 0, 7, 8))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "lp"}, ValueError, "p is None"),
        ({"mode": "lp", "p": -1}, ValueError, "p is -1"),
        ({"p": 3}, ValueError, "for the mode 'lp'"),
        ({"mode": "average", "return_indices": True}, ValueError, "only the mode max"),
        ({"window": (2, 2), "return_indices": True}, ValueError, "j is 2"),
        ({"indices": np.zeros((1, 2, 3), np.int32)}, TypeError, "indices has the type int32"),
        ({"indices": np.zeros((1, 2, 4), np.int64)}, ValueError, r"indices has the shape"),
        ({"padding": [(0, 2)]}, ValueError, "nothing but padding"),
        ({"padding": [(0, -1)]}, ValueError, "would crop"),
        ({"dilation": 6}, ValueError, "dilation_w = 6 spans 7 elements"),
    ],
)
def test_a_poolings_mistake_is_named(options, error, message):
    with pytest.raises(error, match=message):
        ww.pool(np.ones((1, 2, 6), np.float32), **{"window": 2} | options)


@pytest.mark.parametrize("seed", range(24))
def test_pooling_agrees_with_pytorch(seed):
    torch = pytest.importorskip("torch")
    random, functional = np.random.default_rng(seed), torch.nn.functional
    # Every other one is for the kernels that slide 3 by 3 windows.
    window, stride, dilation = random.integers([[2], [1], [1]], [[5], [4], [3]], (3, 2)).tolist()
    if seed % 2:
        window, stride, dilation = [3, 3], [1 + seed // 2 % 2] * 2, [1, 1]
    options = {"stride": stride, "padding": seed % 3 % 2, "ceil_mode": seed % 5 < 3}
    memory = torch.channels_last if seed // 4 % 2 else torch.contiguous_format
    values = random.integers(-4, 4, (2, 4, *random.integers(7, 12, 2)))
    x = torch.tensor(values, dtype=torch.float32).contiguous(memory_format=memory).requires_grad_()

    def check(wanted, **more):
        dy = torch.empty_like(wanted).copy_(torch.tensor(random.integers(1, 9, wanted.shape)))
        (dx,) = torch.autograd.grad(wanted, x, dy, retain_graph=True)
        torch.testing.assert_close(ww.pool_gradient(x.detach(), dy, window, **options, **more), dx)
        if "indices" not in more:
            torch.testing.assert_close(ww.pool(x.detach(), window, **options, **more), wanted)

    maximum = {"dilation": dilation, "return_indices": True, **options}
    y, indices = functional.max_pool2d(x, window, **maximum)
    torch.testing.assert_close(ww.pool(x.detach(), window, **maximum), (y, indices))
    check(y, dilation=dilation)
    check(y, dilation=dilation, indices=indices)
    for mode in ("average", "average_with_padding"):
        check(
            functional.avg_pool2d(x, window, count_include_pad=mode != "average", **options),
            mode=mode,
        )
