"""The verbs explain, info and calibrate, on the default library and with no GPU."""

import json
from pathlib import Path

import pytest

SHAPE = ["gemm", "-m", 96, "-n", 3000, "-k", 3000, "--dtype", "f32"]
PROBLEM = "gemm m=96 n=3000 k=3000 type_a=f32"
TIMINGS = Path(__file__).parents[1] / "lib/timings"


@pytest.fixture(scope="module")
def explain(run_command):
    def explained(*arguments, status=0):
        result = run_command(
            "explain", *SHAPE, "--gpu", "h100", "--json", *arguments, status=status
        )
        return json.loads(result.stdout)["problems"][0]

    return explained


@pytest.fixture(scope="module")
def variants(run_command):
    report = json.loads(run_command("info", "--json").stdout)
    return {variant["name"]: variant for variant in report["library"]["variants"]}


def write_tuning(path, **sections):
    gpu = {"name": "NVIDIA H100 80GB HBM3", "sm_count": 132, "compute_capability": 90, **sections}
    path.write_text(json.dumps({"format": "warpwright-tuning", "version": 1, "gpus": [gpu]}))
    return path


def test_explain_accounts_for_every_variant(explain, variants):
    report = explain()
    times = [(each["only_if_tuned"], each["predicted_us"]) for each in report["candidates"]]
    assert times == sorted(times)
    assert report["chosen"] in report["candidates"]
    assert all(entry["reason"] for entry in report["illegal"])
    products = {name for name, variant in variants.items() if variant["operation"] == "gemm"}
    assert {entry["variant"] for entry in report["candidates"] + report["illegal"]} == products


def test_explain_keeps_within_a_workspace(explain):
    assert any(candidate["workspace_bytes"] for candidate in explain()["candidates"])
    assert not any(each["workspace_bytes"] for each in explain("--workspace", 0)["candidates"])


def test_explain_shows_a_tuned_winner_however_it_is_ranked(
    explain, run_command, variants, tmp_path
):
    last = explain()["candidates"][-1]
    winner = {"variant": last["variant"], "knobs": last["knobs"], "median_us": 12.5, "spread_us": 0}
    winner["hash"] = variants[last["variant"]]["hash"]
    tuning = write_tuning(tmp_path / "tuning.json", winners={PROBLEM: winner})
    text = run_command("explain", *SHAPE, "--gpu", "h100", "--tuning", tuning).stdout
    assert f"runs:    {last['variant']}" in text
    assert "tuned, in 12.50 us" in text
    assert "\n  *" in text


def test_explain_shows_the_votes_of_tuned_shapes_nearby(explain, run_command, variants, tmp_path):
    """A GPU of 100 SMs has no other tuning. The neighbour differs in an activation."""
    first, second, *_ = explain("--sm-count", 100)["candidates"]
    assert explain("--sm-count", 100)["chosen"] == first
    winner = {"variant": second["variant"], "knobs": second["knobs"], "median_us": 1}
    winner |= {"spread_us": 0, "hash": variants[second["variant"]]["hash"]}
    neighbour = f"{PROBLEM} activation=relu"
    tuning = write_tuning(tmp_path / "tuning.json", winners={neighbour: winner}, sm_count=100)
    report = explain("--sm-count", 100, "--tuning", tuning)
    assert report["chosen"] == second
    assert "the votes of tuned shapes nearby" in report["why"]
    (vote,) = report["votes"]
    assert (vote["problem"], vote["weight"]) == (neighbour, pytest.approx(11.8 / 35.8))
    options = ("--gpu", "h100", "--sm-count", 100, "--tuning", tuning)
    assert f"33.0%  {neighbour}" in run_command("explain", *SHAPE, *options).stdout


def test_explain_names_the_nearest_supported_problem(explain):
    report = explain("--set", "type_d=i8", status=2)
    assert report["chosen"] is None
    assert "nearest supported problem has type_d = f32" in report["why"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu", "h1000"], "these are: a100"),
        (["--gpu", "h100", "--sm-count", 0], "--sm-count is 0"),
        (["--gpu", "h100", "--catalog", "absent"], "could not open absent"),
        (["--gpu", "h100", "--tuning", __file__], "is not JSON"),
    ],
)
def test_explain_rejects_bad_input(run_command, arguments, message):
    assert message in run_command("explain", *SHAPE, *arguments, status=2).stderr


def test_info_shows_the_toolkit_that_generate_would_use(run_command, tmp_path):
    assert "toolkit: no CUDA Toolkit" in run_command("info", CUDA_HOME=tmp_path).stdout
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxas").touch()
    assert f"toolkit: {tmp_path}/bin/ptxas" in run_command("info", CUDA_HOME=tmp_path).stdout


def test_info_lists_each_device(run_command, variants):
    text = run_command(
        "info", "--device", "emulator", "--variants", WARPWRIGHT_EMULATOR_SMS="78,114"
    ).stdout
    assert "78 SMs" in text
    assert "114 SMs" in text
    assert text.count("variant: ") == len(variants)


def test_calibrate_teaches_the_model_what_was_measured(explain, run_command, tmp_path):
    candidates = explain()["candidates"]
    first = candidates[0]
    rival = next(each for each in candidates if each["variant"] != first["variant"])
    timings = {first["variant"]: {first["knobs"]: 3 * rival["predicted_us"]}}
    timings[rival["variant"]] = {rival["knobs"]: rival["predicted_us"]}
    kept = write_tuning(tmp_path / "timings.json", timings={PROBLEM: timings})
    run_command("calibrate", kept, "-o", tmp_path / "model.json")

    after = explain("--tuning", tmp_path / "model.json")
    order = [(each["variant"], each["knobs"]) for each in after["candidates"]]
    assert order.index((rival["variant"], rival["knobs"])) < order.index(
        (first["variant"], first["knobs"])
    )
    assert "no timings" in run_command("calibrate", tmp_path / "model.json", status=2).stderr


def judgement(run_command, path, *options):
    (report,) = json.loads(run_command("calibrate", path, *options, "--json").stdout)["gpus"]
    (gpu,) = json.loads(path.read_text())["gpus"]
    assert report["problems"] == len(gpu["timings"]) > 50
    return report


@pytest.mark.parametrize(
    ("name", "mean", "worst"),
    [("f16_unseen", 0.05, 0.3), ("f32_unseen", 0.04, 0.3), ("conv_bf16_unseen", 0.05, 0.35)],
)
def test_the_shipped_model_on_shapes_that_it_was_not_fitted_to(run_command, name, mean, worst):
    """A guard on the figures of docs/tuning.md. The aim is 4%."""
    report = judgement(run_command, TIMINGS / f"h100_{name}.json", "--judge")
    assert report["mean_loss"] == report["mean_loss_with_neighbours"] < mean
    assert report["worst_loss"] < worst


def test_a_fit_from_nothing_beats_the_bare_formulas(run_command):
    report = judgement(run_command, TIMINGS / "h100_f16_fresh.json")
    assert report["mean_loss"] < 0.08 < report["uncalibrated_mean_loss"]


def test_trees_correct_the_weights_on_shapes_that_they_have_not_seen(run_command):
    report = judgement(run_command, TIMINGS / "h100_f32_fresh.json", "--keep-weights")
    assert report["mean_loss"] < 0.8 * report["uncalibrated_mean_loss"]


def test_a_partial_calibration_still_borrows_for_the_other_variants(run_command, tmp_path):
    for dtype in ("f16", "f32"):
        text = (TIMINGS / f"h100_{dtype}_fresh.json").read_text()
        (tmp_path / dtype).write_text(text.replace("NVIDIA H100 80GB HBM3", "NVIDIA H200"))
    report = run_command("calibrate", tmp_path / "f32", "-o", tmp_path / "own.json").stdout
    assert "by the model in use" in report

    def loss(*arguments):
        return judgement(run_command, tmp_path / "f16", "--judge", *arguments)["mean_loss_in_use"]

    assert loss("--tuning", tmp_path / "own.json") == loss() < 0.06


@pytest.mark.parametrize(("operation", "suite"), [("gemm", "ragged"), ("conv", "modern-conv")])
def test_the_packed_programs_choose_what_the_expressions_rank_first(run_command, operation, suite):
    """No winner is for 131 SMs. Convolutions that are plain products are left out."""
    shapes = Path(__file__).parents[2] / f"benchmarks/shapes/{suite}.csv"
    options = ("--shapes", shapes, "--dtype", "bf16,f32", "--gpu", "h100", "--sm-count", 131)
    output = run_command("explain", operation, *options).stdout
    blocks = [
        each for each in output.split("\n\n")[1:] if operation == "gemm" or "gemm_" not in each
    ]
    firsts = [block.split(" candidate\n")[1][2] for block in blocks]
    assert len(firsts) > 50
    assert set(firsts) == {"*"}


def test_explain_lists_what_needs_tuning_last(run_command):
    shape = ("gemm", "-m", 3072, "-n", 1024, "-k", 8192, "--op", "nt", "--dtype", "bf16")
    (problem,) = json.loads(run_command("explain", *shape, "--gpu", "h100", "--json").stdout)[
        "problems"
    ]
    marks = [each["only_if_tuned"] for each in problem["candidates"]]
    assert marks == sorted(marks)
    assert set(marks) == {False, True}
    text = run_command("explain", *shape, "--gpu", "h100", "--all").stdout
    assert text.count("(only if tuned)") == sum(marks)
