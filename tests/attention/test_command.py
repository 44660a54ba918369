"""Attention from C, and under the verbs that any operation has, on the emulator."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SMALL = "batch=1,heads=2,kv_heads=1,q_len=20,head_dim=16,causal=1"


@pytest.fixture
def run(run_command):
    def run(verb, *arguments, **keywords):
        words = (verb, "attention", "--device", "emulator", *arguments)
        return run_command(*words, WARPWRIGHT_EMULATOR_SMS=2, **keywords)

    return run


def test_the_c_example(build_folder, tmp_path):
    program, libraries = tmp_path / "example", build_folder / "lib"
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{ROOT}/lib/include", "-o", program]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lwarpwright"]
    subprocess.run(["cc", *flags, ROOT / "tests/attention/example.c", *linking], check=True)
    variables = {"WARPWRIGHT_DEVICE": "emulator"} | os.environ
    lines = subprocess.check_output([program], env=variables, text=True).splitlines()
    assert lines[:2] == ["o = 2.0 3.0 6.0", "dv = 3.0 2.0 1.0"]
    assert "q_len is 3 and kv_len is 2" in lines[2]


def test_random_problems_agree_with_the_reference(run):
    assert " 0 failed" in run("verify", "--random", 30).stdout


def test_an_inf_whose_probability_underflows_may_give_nan(run):
    shape = "batch=1,heads=1,q_len=20,head_dim=16,scale=8,planted=inf,seed=3"
    assert " 0 failed" in run("verify", "--pass", "forward", "--set", shape).stdout


@pytest.mark.parametrize(
    "problem",
    [
        # Scores of 1e11, whose saved log-sum-exp is rounded down by thousands.
        "pass=backward,batch=1,heads=2,page_size=5,mask_rows=1,saved_lse_stride_1=36,"
        "planted=outlier,seed=513",
        # The first row's one score is -Inf, and its value Inf.
        "pass=forward,batch=2,heads=1,causal=top_left,has_sinks=1,has_page_table=1,planted=inf,"
        "seed=921",
        "pass=forward,batch=2,heads=1,causal=top_left,has_sinks=1,planted=inf,seed=921",
    ],
)
def test_scores_at_the_ends_of_their_range(run, problem):
    shape = f"dtype=bf16,q_len=33,kv_len=70,head_dim=64,{problem}"
    assert " 0 failed" in run("verify", "--set", shape).stdout


def test_a_row_of_only_minus_inf_is_zero_where_no_key_is_hidden(run):
    shape = "dtype=bf16,batch=1,heads=2,q_len=144,kv_len=1,head_dim=8,planted=inf,seed=828"
    options = ("--pass", "forward", "--variant", "attention_hopper_bf16_128x*x64_*", "--all")
    assert " 0 failed" in run("verify", "--set", shape, *options).stdout


def test_bench_times_both_passes(run, tmp_path):
    run("bench", "--set", SMALL, "--csv", tmp_path / "times.csv")
    rows = list(csv.DictReader((tmp_path / "times.csv").open()))
    assert [row["pass"] for row in rows] == ["forward", "backward"]
    assert all(float(row["ours_us"]) > 0 for row in rows)


def test_a_tuned_winner_is_explained(run, tmp_path):
    shape, tuning = ("--set", SMALL, "--pass", "forward"), tmp_path / "tuning.json"
    run("tune", *shape, "-o", tuning)
    assert "attention batch=1 heads=2 kv_heads=1 q_len=20" in tuning.read_text()
    assert "tuned" in run("explain", *shape, "--tuning", tuning).stdout


@pytest.mark.parametrize("suite", ["attention", "decode"])
def test_every_shape_of_the_suites_has_a_kernel(run, suite):
    run("explain", "--shapes", ROOT / f"benchmarks/shapes/{suite}.csv", "--dtype", "bf16")


def test_a_mask_that_is_absent_does_not_limit_the_lengths(run):
    shape = f"batch=1,heads=64,q_len={2**30 - 1},head_dim=8,causal=1,window_left=99"
    assert run("explain", "--set", shape).stdout.count("runs:    attention_") == 2


def test_a_causal_mask_of_unequal_lengths_is_bad_input(run):
    result = run("explain", "--set", f"{SMALL},kv_len=30", status=2)
    assert "q_len is 20 and kv_len is 30" in result.stderr
