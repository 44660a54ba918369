"""benchmarks/untuned.py, and the shapes of public models."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import untuned

SHAPES = Path(untuned.__file__).parent / "shapes"


def rows_of(path):
    return list(csv.DictReader(line for line in path.read_text().splitlines() if line[0] != "#"))


@pytest.mark.parametrize("suite", ["gemm_f16", "conv_bf16"])
def test_a_seed_gives_the_same_valid_shapes(run_command, tmp_path, suite):
    def draw(seed, count):
        untuned.write_shapes(tmp_path / "shapes.csv", suite, seed, count)
        return rows_of(tmp_path / "shapes.csv")

    assert draw(2, 40) != draw(1, 100)[:40] == draw(1, 40)
    operation, dtype = suite.split("_")
    options = ("--shapes", tmp_path / "shapes.csv", "--dtype", dtype, "--gpu", "h100")
    assert run_command("explain", operation, *options).stdout.count("runs:    ") == 40


@pytest.mark.parametrize(
    ("times", "text", "is_met"),
    [
        ([(10, 10.6, 9), (10, 9.9, "")], "2 shapes lose 3.0% on average, 6.0% at worst", True),
        ([(10, 11, 20), (10, 10, 20)], "lose 5.0% on average", False),
        ([(10, 10, 7.9), (10, 10, 8)], "0.79 at worst, and under 0.80 on 1 of 2", False),
    ],
)
def test_the_verdict_holds_both_aims(times, text, is_met):
    columns = ("ours_us", "untuned_us", "peer_default_us")
    found = untuned.verdict(dict(zip(columns, map(str, row), strict=True)) for row in times)
    assert text in found[0]
    assert found[1] == is_met


def test_a_run_keeps_every_time(build_folder, tmp_path):
    """The seed's first product is tiny."""
    command = [sys.executable, untuned.__file__, "--seed", "27", "--count", "1", "--no-peer"]
    command += ["--suites", "gemm_f16", "--warpwright", build_folder / "bin/warpwright"]
    command += ["-o", tmp_path, "--variant", "gemm_wgmma_split_f16_64x64x64"]
    where = os.environ | {"WARPWRIGHT_DEVICE": "emulator"}
    result = subprocess.run(command, env=where, capture_output=True, text=True, check=False)
    assert "1 shapes lose" in result.stdout.splitlines()[-1], result.stderr
    (gpu,) = json.loads((tmp_path / "timings.json").read_text())["gpus"]
    (times,) = gpu["timings"].values()
    assert len(times["gemm_wgmma_split_f16_64x64x64"]) > 1


@pytest.mark.parametrize(("operation", "file"), [("gemm", "models"), ("conv", "models-conv")])
def test_every_layer_of_the_models_is_distinct_and_has_a_kernel(run_command, operation, file):
    options = ("--shapes", SHAPES / f"{file}.csv", "--dtype", "bf16", "--gpu", "h100")
    blocks = run_command("explain", operation, *options).stdout.split("\n\n")[1:]
    expected = sum(3 if row.get("pass") == "" else 1 for row in rows_of(SHAPES / f"{file}.csv"))
    assert len({block.splitlines()[0] for block in blocks}) == len(blocks) == expected
