"""Offsets, indices and values that `verify` does not draw, in both families of `experts`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww

ROWS = 90

pytestmark = pytest.mark.emulator
# Rows of 16 elements start on 16 bytes, as Hopper's kernels need. The portable ones take the rest.
both_families = pytest.mark.parametrize("side", [16, 13])


def groups_of(ends):
    limits = np.maximum.accumulate(np.clip([0, *ends], 0, ROWS))
    return [slice(begin, end) for begin, end in zip(limits, limits[1:], strict=False)]


def three_passes(x, w, dy, ends):
    ends = np.array(ends, np.int32)
    dx, dw = ww.experts_input_gradient(dy, w, ends), ww.experts_weight_gradient(x, dy, ends)
    return ww.experts(x, w, ends), dx, dw


@both_families
@pytest.mark.parametrize(
    "ends",
    [
        pytest.param([0, 0, 0], id="no rows"),
        pytest.param([0, ROWS, ROWS], id="one has all"),
        pytest.param([3, 70, 71], id="rows past the last end"),
        pytest.param([50, 20, 60], id="falling"),
        pytest.param([-(2**31), 40, 2**31 - 1], id="outside"),
    ],
)
def test_any_offsets_are_safe_and_nan_stays_in_its_group(integers, side, ends):
    x, dy = (integers(ROWS, side, dtype=np.float16) for _ in range(2))
    w = integers(3, side, side, dtype=np.float16)
    groups = groups_of(ends)
    for poisoned in (x, dy):
        poisoned[groups[0]] = poisoned[groups[-1].stop :] = np.nan
    y, dx = np.zeros_like(x), np.zeros_like(x)
    for rows, weights in zip(groups, w, strict=True):
        y[rows], dx[rows] = x[rows] @ weights.T, dy[rows] @ weights
    dw = np.stack([dy[rows].T @ x[rows] for rows in groups])
    for result, expected in zip(three_passes(x, w, dy, ends), (y, dx, dw), strict=True):
        assert_array_equal(result, expected)


@both_families
def test_an_index_outside_x_gathers_zeros(integers, side):
    x, w = integers(4, side, dtype=np.float16), integers(1, side, side, dtype=np.float16)
    gather = np.array([3, -1, 4, 0, 2**31 - 1, -(2**31)], np.int32)
    gathered = np.zeros((6, side), np.float16)
    gathered[[0, 3]] = x[[3, 0]]
    dy = integers(6, side, dtype=np.float16)
    ends = np.int32([6])
    assert_array_equal(ww.experts(x, w, ends, gather=gather), gathered @ w[0].T)
    assert_array_equal(ww.experts_weight_gradient(x, dy, ends, gather=gather)[0], dy.T @ gathered)
