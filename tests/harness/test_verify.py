"""verify finds each kind of fault from the tile alone, and says how to repeat it."""

import json
import re
import shlex

import pytest


def test_a_sound_variant_passes_with_every_knob_value(measure):
    report = json.loads(measure("verify", "--variant", "*_none", "--all", "--json").stdout)
    (variant,) = report["variants"]
    assert report["verdict"] == "passed"
    assert variant["runs"] > 60
    assert variant["untried_knobs"] == ""


def test_an_aligned_only_variant_gets_ragged_extents(measure):
    report = measure("verify", "--variant", "*_none", "-v", "--json")
    output = report.stderr
    assert re.search(r"on f32 nn 13x11x19 lda=\d+,ldb=\d+", output)
    assert json.loads(report.stdout)["variants"][0]["untried_knobs"] == "split=2 split=4"


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("tail", "elements are wrong"),
        ("stray", "written in D's padding"),
        ("reads_c", "are NaN"),
        ("split", "flawed_split split=4"),
        ("wave", "FAILED flawed_wave split="),
    ],
)
def test_each_fault_is_found(measure, fault, symptom):
    arguments = ("--variant", f"*_{fault}", "--all", "--memory", "guarded")
    assert symptom in measure("verify", *arguments, status=1).stdout


def test_an_element_that_is_left_out_is_called_so(measure):
    shape = ("-m", 24, "-n", 24, "-k", 36)
    output = measure("verify", "--variant", "*_wave", *shape, "--memory", "guarded", status=1)
    assert "never written" in output.stdout


def test_the_printed_command_repeats_the_failure(measure, run_command):
    output = measure("verify", "--variant", "*_split", "--all", status=1).stdout
    report, command = re.search(
        r"(FAILED .*?)  to repeat: warpwright (.*?)\n", output, re.S
    ).groups()
    assert report in run_command(*shlex.split(command), status=1).stdout


def test_the_emulator_names_an_access_outside_a_buffer(measure):
    shape = ("-m", 2, "-n", 3, "-k", 4, "--set", "ldb=4,ldd=4")
    assert "STG" in measure("verify", "--variant", "*_stray", *shape, status=1).stdout


def test_a_variant_that_was_never_run_does_not_pass(measure):
    assert "no problem was found" in measure("verify", "--variant", "*_picky", status=1).stdout
    measure("verify", "--variant", "*_picky", "-m", 77, "-n", 4, "-k", 4)


def test_running_out_of_time_does_not_pass(measure):
    output = measure("verify", "--variant", "*_none", "--all", "--budget", 1e-9, status=1).stdout
    assert "budget ran out" in output


def test_shards_divide_the_variants(measure, generate_flawed):
    catalog = generate_flawed(["none", "tail", "split"])
    parts = [
        json.loads(measure("verify", "--shard", shard, "--json", catalog=catalog).stdout)
        for shard in ("0/2", "1/2")
    ]
    names = [[row["variant"] for row in part["variants"]] for part in parts]
    assert names == [["flawed_none", "flawed_tail"], ["flawed_split"]]


def test_jobs_run_every_case_once_and_report_together(measure, generate_flawed):
    catalog = generate_flawed(["none", "tail", "split"])
    alone, together = (
        json.loads(
            measure("verify", "--all", "--jobs", jobs, "--json", catalog=catalog, status=1).stdout
        )
        for jobs in (1, 3)
    )
    assert together["variants"] == alone["variants"]
    assert len(together["failures"]) == len(alone["failures"]) > 0


def test_an_inf_that_e4m3_saturates_counts_as_an_outlier(run_command):
    """Two of them meet here, and 448 * 448 leaves the tensor cores no bits for the other terms."""
    case = "--dtype e4m3 --op nt -m 133 -n 72 -k 259 --variant gemm_wgmma_lean_e4m3_128x64x128"
    settings = "batch=2,lda=272,ldb=272,type_d=f32,data=integers,planted=inf,seed=365"
    output = run_command("verify", "gemm", "--device", "emulator", *case.split(), "--set", settings)
    assert "0 failed" in output.stdout


def test_shapes_run_the_chosen_variant_unless_all_are_asked_for(measure, shapes):
    assert "6 runs of 1 variants" in measure("verify", "--shapes", shapes).stdout
    output = measure("verify", "--shapes", shapes, "--all", "--knob-settings", 3, status=1).stdout
    assert "FAILED flawed_split split=4 on f32 nn 9x16x256" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--variant", "nothing*"], "no variant matches 'nothing*'"),
        (["--dtype", "f64"], "--dtype is 'f64', but must be one of"),
        (["--dtype", "f16"], "no variant can run any of these problems"),
        (["-m", "4"], "all of -m, -n and -k"),
        (["-m", "4", "-n", "4", "-k", "x"], "k is 'x'"),
        (["--shard", "2/2"], "i/n, with i from 0 to n - 1"),
        (["--jobs", "0"], "--jobs must be from 1 to 64"),
        (["--budget", "soon"], "--budget is 'soon'"),
        (["--shapes", "absent.csv"], "absent.csv"),
        (["--csv", "/"], "cannot be written"),
    ],
)
def test_bad_input_is_named(measure, arguments, message):
    assert message in measure("verify", *arguments, status=2).stderr


def test_what_is_skipped_has_its_reason_and_is_counted(measure):
    shape = ("-m", 8, "-n", 8, "-k", 8)
    assert "0 failed, 1 skipped" in measure("verify", *shape, "--dtype", "f32,f16").stdout
    assert "it is empty" in measure("verify", "-m", 0, "-n", 8, "-k", 8, status=2).stdout
    assert "it has split=1" in measure("verify", *shape, "--knobs", "splt=1", status=2).stdout


def test_an_ignored_column_is_named(measure, shapes):
    shapes.write_text("m,n,k,colour,ours_us\n4,4,4,1,2.5\n")
    notes = measure("verify", "--shapes", shapes).stderr
    assert notes == f"{shapes}: note: the column 'colour' is not a setting, and is ignored\n"


def test_a_missing_gpu_is_not_a_pass(run_command, flawed):
    run_command("verify", "--device", "gpu", "--catalog", flawed, status=3, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("FAIL", "cuMemAlloc", "FUNCTION:CALL:RESULT"),
        ("FAIL", "cuNothing:1:2", "cuNothing"),
        ("SMS", "many", "an SM count"),
        ("SEED", "-", "a whole number"),
        ("PATIENCE", "0", "a positive number"),
    ],
)
def test_a_malformed_emulator_setting_is_bad_input(run_command, flawed, setting, value, cause):
    words = ("verify", "gemm", "--device", "emulator", "--catalog", flawed)
    variables = {f"WARPWRIGHT_EMULATOR_{setting}": value}
    assert cause in run_command(*words, status=2, **variables).stderr


def test_random_problems_follow_the_seed_and_are_shared_out(run_command):
    def draw(*flags):
        arguments = ["--device", "emulator", "--random", 4, "--verbose", *flags]
        return sorted(run_command("verify", *arguments).stdout.splitlines()[:-1])

    whole = draw()
    assert len(whole) == 4
    assert sorted(draw("--shard", "0/2") + draw("--shard", "1/2")) == whole
    assert draw("--jobs", 2) == whole
    assert draw("--seed", 2**32) != whole


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--random 0", "at least 1"),
        ("--random 2 --sample 3", "its own problems"),
        ("gemm --random 2 -m 1 -n 1 -k 1", "its own problems"),
        ("pool --random 2 --dtype i8", "i8"),
    ],
)
def test_what_random_refuses(run_command, flags, cause):
    assert cause in run_command("verify", "--device", "emulator", *flags.split(), status=2).stderr
