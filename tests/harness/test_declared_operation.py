"""verify, bench, tune and explain on an operation that only its catalog knows."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest

SOUND = ("--variant", "*_none")
SHAPE = "rows=9,columns=40,groups=4"


@pytest.fixture(scope="module")
def catalog(run_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segments")
    run_command("generate", Path(__file__).parent / "operations/spec.toml", "-o", folder)
    return folder


@pytest.fixture
def run(run_command, catalog):
    def run(verb, *arguments, **keywords):
        where = ("--device", "emulator", "--catalog", catalog)
        return run_command(
            verb, "segments", *where, *arguments, WARPWRIGHT_EMULATOR_SMS=4, **keywords
        )

    return run


def test_edge_cases_vary_every_part_of_the_declaration(run):
    output = run("verify", *SOUND, "--all", "--verbose").stdout
    for part in ["columns=31", "columns=33", "groups=1", "has_counts=1", "start=in_place",
                 "seed=-2", "trial_seed=", "align_x=4", "x_stride_0=0", "planted=nan",
                 "threads=64"]:  # fmt: skip
        assert part in output


def test_random_problems_pass(run):
    assert "passed: 20 runs" in run("verify", *SOUND, "--random", 20, "--knob-settings", 1).stdout


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("unwritten_count", r"counts\[0\] is unwritten"),
        ("skips_update", "wrong in calls"),
        ("empty_range", r"totals\S+ is unwritten"),
        ("overwrites_start", "start=in_place"),
        ("reaches_on", "planted=(inf|nan)"),
    ],
)
def test_each_fault_is_found_and_can_be_repeated(run, run_command, fault, symptom):
    output = run("verify", "--variant", f"*_{fault}", "--all", status=1).stdout
    assert re.search(symptom, output)
    report, command = re.search(
        r"(FAILED .*?)  to repeat: warpwright (.*?)\n", output, re.S
    ).groups()
    assert report in run_command(*shlex.split(command), status=1).stdout


@pytest.mark.parametrize("strictness", [0, -1])
def test_a_tolerance_that_is_no_bound_passes_nothing(run, strictness):
    output = run("verify", *SOUND, "--set", f"{SHAPE},strictness={strictness}", status=1).stdout
    assert "a tolerance that is negative, infinite or NaN" in output


def test_results_are_shapes_and_tuning_is_used(run, tmp_path):
    shapes, rows, tuning = (tmp_path / name for name in ("s.csv", "rows.csv", "t.json"))
    shapes.write_text("Rows,Columns,Groups,has_counts,seed\n9,40,4,1,-2\n")
    run("tune", "--shapes", shapes, *SOUND, "--knobs", "threads=64", "-o", tuning, "--csv", rows)
    (row,) = csv.DictReader(rows.read_text().splitlines())
    assert list(row.values())[:7] == ["s", "9", "40", "4", "1", "-2", "segments_none"]
    assert float(row["floor_us"]) == pytest.approx(4 * (360 + 2 * 160 + 4 * 4) / 3.0e6, rel=1e-5)
    report = json.loads(run("explain", "--shapes", rows, "--tuning", tuning, "--json").stdout)
    chosen = report["problems"][0]["chosen"]
    assert (chosen["tuned"], chosen["knobs"]) == (True, "threads=64")


def test_a_large_benchmark_checks_a_sample_and_that_all_is_written(run):
    shape = ("--set", "rows=64,columns=512,groups=130")
    run("bench", *shape, *SOUND)
    assert "in calls" in run("bench", *shape, "--variant", "*_skips_update", status=1).stdout
    assert "unwritten" in run("bench", *shape, "--variant", "*_empty_range", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "rows=1"], "give either --shapes FILE, or --set rows=...,columns=...,groups="),
        (["--set", f"{SHAPE},colour=1"], "a setting's name is 'colour'"),
        (["--set", f"{SHAPE},totals_stride_0=3"], "two of its results may go to one element"),
        (["--set", f"{SHAPE},start=in_place,align_start=4"], "totals differs from it"),
        (["--set", SHAPE, "--dtype", "f16"], "segments has no type"),
        (["--set", SHAPE, "--peer"], "segments has no peer"),
    ],
)
def test_bad_input_is_named(run, arguments, message):
    assert message in run("bench", *arguments, status=2).stderr


def test_an_operation_of_another_library_is_named(run_command):
    result = run_command("verify", "segments", "--device", "emulator", status=2)
    assert "must be one of gemm, conv, pool" in result.stderr
