"""The prebuilt operations."""

import ctypes
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.fusion.device import CODES, Failure, bf16, from_bf16, poisoned, to_bf16
from tests.fusion.random_expressions import random_view

SIZES = ["u1", "f2", "i4", "f8"]


@pytest.mark.parametrize("dtype", SIZES)
def test_fill_writes_only_its_view(device, dtype):
    element = np.array(77, dtype)
    for part in (np.s_[:], np.s_[1:, 1:-1], np.s_[:, 16:48], np.s_[::-2, ::3], np.s_[2, :61]):
        got, wanted = np.zeros((2, 9, 64), dtype)
        device.run("ww_fill", got[part], ctypes.c_void_p(element.ctypes.data))
        wanted[part] = element
        assert_array_equal(got, wanted)


def test_copy_converts_between_all_types(device, random):
    def held(values, dtype):
        return to_bf16(values) if dtype == bf16 else values.astype(dtype)

    for source, target in itertools.product(CODES, CODES):
        x = held(random.uniform(0, 120, 75) * (random.random(75) < 0.8), source)
        y = poisoned(x.shape, target)
        device.run("ww_copy", x, y)
        assert_array_equal(y, held(from_bf16(x) if source == bf16 else x, target))


def test_copy_keeps_every_bit(device):
    x = np.arange(2**16, dtype="u2")
    y = poisoned(x.shape, "f2")
    device.run("ww_copy", x.view("f2"), y)
    assert_array_equal(y.view("u2"), x)


def test_copy_between_random_views(device, random):
    for _ in range(60):
        shape = random.choice([1, 3, 16, 24, 33], random.integers(4))
        x = random_view(random, np.where(random.random(len(shape)) < 0.2, 1, shape), "f2")
        y = random_view(random, shape, random.choice(["f2", "f4", "f8"]))
        device.run("ww_copy", x, y)
        assert_array_equal(y, np.broadcast_to(x, shape))


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize(
    ("shape", "axes"), [((80, 144), None), ((67, 131), None), ((3, 32, 2, 48), (0, -1, 2, 1))]
)
def test_transpose(device, random, dtype, shape, axes):
    x = random.integers(0, 250, shape).astype(dtype)
    y = poisoned(x.transpose(axes).shape, dtype)
    device.run("ww_transpose", x, axes and (ctypes.c_int32 * len(axes))(*axes), y)
    assert_array_equal(y, x.transpose(axes))


@pytest.mark.parametrize("index_type", ["i4", "i8"])
@pytest.mark.parametrize(("dtype", "axis"), list(zip(SIZES, (0, 1, -1, 0), strict=True)))
def test_indices_wrap_once_and_are_otherwise_ignored(device, random, dtype, axis, index_type):
    table = random.integers(1, 250, (7, 9, 32)).astype(dtype)
    extent, limits = table.shape[axis], np.iinfo(index_type)
    indices = np.array([[3, -1, extent, 0], [-extent - 1, limits.max, 2, limits.min]], index_type)
    is_valid = (indices >= -extent) & (indices < extent)
    padded = np.insert(table, extent, 0, axis)
    places = np.where(is_valid, indices % extent, extent)

    rows = poisoned(padded.take(places, axis).shape, dtype)
    device.run("ww_gather", table, indices, axis, rows)
    assert_array_equal(rows, padded.take(places, axis))

    target, wanted = np.zeros((2, *table.shape), dtype)
    device.run("ww_scatter", np.maximum(rows, 1), indices, axis, target)
    np.moveaxis(wanted, axis, 0)[indices[is_valid]] = np.moveaxis(table, axis, 0)[indices[is_valid]]
    assert_array_equal(target, wanted)

    classes = np.moveaxis(indices[..., None] == np.arange(32), -1, axis)
    hot = poisoned(classes.shape, dtype)
    device.run("ww_one_hot", indices, axis, hot)
    assert_array_equal(hot, classes)


def test_bad_arguments_are_named(emulator):
    x, i = np.zeros((4, 6), "f4"), np.zeros(3, "i4")
    for call, message in [
        (("ww_copy", x, np.zeros((4, 5), "f4")), r"\(4, 6\) of 'from' and \(4, 5\) of 'to'"),
        (("ww_copy", None, x), "from is null"),
        (("ww_fill", x, None), "element is null"),
        (("ww_transpose", x, None, x.copy()), r"must have the shape \(6, 4\)"),
        (("ww_transpose", x[:, :4], None, x[:, :4]), "'to' may overlap 'from'"),
        (("ww_transpose", x, (ctypes.c_int32 * 2)(1, -1), x.copy()), "axis 1 twice"),
        (("ww_gather", x, i, 2, x.copy()), "axis 2 is out of range"),
        (("ww_gather", x, i, 0, x.copy()), r"must have the shape \(3, 6\)"),
        (("ww_gather", x, i.view("f4"), 0, x.copy()), "must be i32 or i64"),
        (("ww_scatter", x[:3].astype("f2"), i, 0, x), "must have one type"),
        (("ww_one_hot", i, 1, x), r"must have the shape \(3, 6\)"),
    ]:
        with pytest.raises(Failure, match=message):
            emulator.run(*call)
