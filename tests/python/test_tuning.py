"""Tuning from Python."""

import json
import os

import pytest
from numpy.testing import assert_array_equal

import warpwright as ww


def test_the_calls_of_a_block_are_tuned(tmp_path, integers):
    a, b = integers(3, 5), integers(2, 5)
    arrays = ww.to_device(a), ww.to_device(b)
    ww.linear(*arrays)  # Its plan is cached now, and must be recorded all the same.
    with ww.tune(tmp_path / "tuning.json", seconds=600):
        ww.linear(*arrays)
    (gpu,) = json.loads((tmp_path / "tuning.json").read_text())["gpus"]
    assert list(gpu["winners"]) == ["gemm m=3 n=2 k=5 transpose_b=1 type_a=f32"]
    assert_array_equal(ww.linear(*arrays).get(), a @ b.T)
    assert "WARPWRIGHT_RECORD" not in os.environ


def test_a_failed_block_tunes_nothing(tmp_path, integers):
    a = ww.to_device(integers(2, 2))
    with pytest.raises(KeyError), ww.tune(tmp_path / "tuning.json"):
        ww.matmul(a, a)
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_foreign_file_is_kept(tmp_path, integers):
    a, path = ww.to_device(integers(2, 2)), tmp_path / "notes.json"
    path.write_text("[1]")
    with pytest.raises(OSError, match="notes.json"):
        ww.load_tuning(path)
    with pytest.raises(RuntimeError, match="notes.json"), ww.tune(path):
        ww.matmul(a, a)
    assert path.read_text() == "[1]"


def test_a_path_that_cannot_be_written_is_refused_before_the_block_runs(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file/tuning.json"):
        with pytest.raises(OSError, match="cannot be written"), ww.tune(path):
            pytest.fail("the block ran")


def test_a_wrong_device_is_refused_before_the_block_runs(tmp_path):
    with pytest.raises(ValueError, match="device is 99"), ww.tune(tmp_path / "t.json", device=99):
        pytest.fail("the block ran")
