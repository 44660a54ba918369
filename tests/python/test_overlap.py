"""An output among its inputs' memory: the right result or a refusal, never a wrong result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww


def test_blocks_of_one_matrix(integers):
    generator = np.random.default_rng(0)
    cells = np.arange(12 * 12).reshape(12, 12)
    accepted = 0
    for _ in range(150):
        m, n, k = generator.integers(1, 5, 3)
        blocks = []
        for shape in (m, k), (k, n), (m, n), (m, n):
            starts = generator.integers(0, 9, 2)
            blocks.append(tuple(map(slice, starts, starts + shape)))
        a, b, c, out = blocks
        c = out if generator.random() < 0.3 else c
        read = [cells[block].ravel() for block in ([a, b] if c == out else [a, b, c])]
        values = integers(12, 12)
        matrix = ww.to_device(values)
        operands = matrix[a], matrix[b]
        if np.isin(cells[out], np.concatenate(read)).any():
            with pytest.raises(ValueError, match="out may share memory with [abc],"):
                ww.matmul(*operands, c=matrix[c], out=matrix[out])
        else:
            ww.matmul(*operands, c=matrix[c], out=matrix[out])
            values[out] = values[a] @ values[b] + values[c]
            accepted += 1
        assert_array_equal(matrix.get(), values)
    assert 50 < accepted < 140


def test_every_kind_of_input_counts():
    x, other = (ww.to_device(np.ones((3, 2, 2), np.float32)) for _ in range(2))
    for name, call in {
        "c": lambda: ww.matmul(other, other, c=x[0], out=x),
        "scale_a": lambda: ww.matmul(other, other, scale_a=x[2, 0], out=x),
        "alpha": lambda: ww.matmul(other, other, alpha=x[1, 1, 1], out=x),
        "residual": lambda: ww.linear(other[:2], other[0], residual=x[:2], out=x[1:]),
        "addend": lambda: ww.conv(other[:2], other[0, ..., None], addend=x[:2], out=x[1:]),
        "x": lambda: ww.pool(x[:2], 1, out=x[1:]),
    }.items():
        with pytest.raises(ValueError, match=f"out may share memory with {name},"):
            call()


@pytest.mark.emulator
def test_an_output_that_overlaps_itself():
    out = np.lib.stride_tricks.as_strided(np.zeros(8, np.float32), (2, 2, 2), (8, 8, 4))
    ones = np.ones((2, 2, 2), np.float32)
    with pytest.raises(ValueError, match="several results may go to one element"):
        ww.matmul(ones, ones, out=out)
