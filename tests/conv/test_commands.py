"""verify, bench, tune and explain on convolution and pooling, with the default library."""

import csv
import json
from pathlib import Path

import pytest

SHAPES = Path(__file__).parents[2] / "benchmarks/shapes"
LAYER = ("-n", 2, "-c", 8, "-k", 8, "--image", "4x5", "--filter", "3x3", "--pad", 1)


@pytest.fixture
def emulate(run_command):
    def run(*arguments, **keywords):
        where = {"WARPWRIGHT_DEVICE": "emulator", "WARPWRIGHT_EMULATOR_SMS": 4}
        return run_command(*arguments, **where, **keywords)

    return run


def test_a_shape_without_a_pass_is_verified_in_each(emulate):
    lines = emulate("verify", "conv", *LAYER, "--dtype", "f16").stdout.splitlines()
    passes = [line.split()[3] for line in lines if line.startswith("ok")]
    assert passes == ["forward", "input_gradient", "filter_gradient"]


def test_a_pooling_benchmark_has_the_floor_of_a_copy(emulate, tmp_path):
    shape = ("-n", 2, "-c", 8, "--image", "4x4", "--filter", "2x2", "--dtype", "f16")
    emulate("bench", "pool", *shape, "--csv", tmp_path / "rows.csv")
    forward, gradient = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert (forward["pass"], forward["stride_h"], forward["mode"]) == ("forward", "2", "max")
    assert float(forward["floor_us"]) == pytest.approx(2 * (256 + 64) / 3.0e6, rel=1e-5)
    assert float(gradient["floor_us"]) == pytest.approx(2 * (512 + 64) / 3.0e6, rel=1e-5)
    emulate("verify", "pool", "--shapes", tmp_path / "rows.csv")


def test_a_recorded_convolution_is_tuned_and_then_chosen(emulate, tmp_path):
    forward = (*LAYER, "--dtype", "f16", "--pass", "fprop")
    emulate("verify", "conv", *forward, WARPWRIGHT_RECORD=tmp_path / "shapes.csv")
    recorded = ("--shapes", tmp_path / "shapes.conv.csv")
    emulate("tune", "conv", *recorded, "--variant", "conv_portable_any*", "-o", tmp_path / "t.json")
    output = emulate("explain", "conv", *forward, "--tuning", tmp_path / "t.json", "--json").stdout
    chosen = json.loads(output)["problems"][0]["chosen"]
    assert chosen["tuned"] and chosen["variant"].startswith("conv_portable_any")


@pytest.mark.parametrize(
    ("operation", "suite"), [("conv", "convnets"), ("conv", "deepbench-conv"), ("pool", "pooling")]
)
def test_every_layer_of_a_suite_has_a_kernel(run_command, operation, suite):
    shapes = ("--shapes", SHAPES / f"{suite}.csv", "--dtype", "f16,f32")
    output = run_command("explain", operation, *shapes, "--gpu", "h100").stdout
    assert "runs:" in output and "runs:    nothing" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("conv", "-n", 1, "-c", 2), "give either --shapes FILE, or -n, -c, -k"),
        (("conv", *LAYER, "--set", "groups=3"), "groups is 3, but it must divide both c = 8"),
        (("conv", *LAYER, "--set", "dilation=4"), "the output is empty: r = 3 with dilation_h"),
        (("conv", *LAYER, "--dtype", "i8"), "dtype is 'i8'"),
        (("conv", "--shapes", SHAPES / "large.csv"), "no row names the columns n, c, k, w"),
        (("pool", "-n", 1, "-c", 2, "--image", "1x2x3x4"), "--image is '1x2x3x4'"),
        (("pool", "-n", 1, "-c", 2, "--mode", "median"), "mode is 'median'"),
        (("pool", "-n", 1, "-c", 2, "--peer"), "pool has no peer"),
    ],
)
def test_bad_input_is_named(emulate, arguments, message):
    assert message in emulate("bench", *arguments, status=2).stderr
