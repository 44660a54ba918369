"""warpwright generate with a tuning file: what it keeps, and what it tells the user."""

import json

import pytest

PROBLEM = "gemm m=8 n=8 k=8 type_a=f32"


def write_winner(project, index):
    """Gives the options for a file in which that variant won."""
    project.generate("--stop-after", "expand")
    variant = project.catalog()["variants"][index]
    winner = {"variant": variant["name"], "knobs": "", "hash": variant["hash"]}
    winner |= {"median_us": 2.0, "spread_us": 0.1}
    gpu = {"name": "NVIDIA H100 80GB HBM3", "sm_count": 132, "compute_capability": 90}
    gpu["winners"] = {PROBLEM: winner}
    text = json.dumps({"format": "warpwright-tuning", "version": 1, "gpus": [gpu]})
    project.write("tuning.json", text)
    return ["--tuning", project.folder / "tuning.json"]


@pytest.fixture
def tuning(project):
    project.list_values("tile = [8, 8]\nvalue = [1, 2, 3]")
    return write_winner(project, 1)


def test_the_summary_counts_what_was_packed(project, tuning):
    whole, cut = project.summary(*tuning), project.summary(*tuning, "--only-winners")
    assert (whole["variants"], whole["kernels"]) == (3, 3)
    assert (cut["variants"], cut["kernels"]) == (1, 1)


@pytest.mark.parametrize("options", [[], ["--quiet"], ["--arch", "sm_90a"]])
def test_a_changed_winner_is_reported(project, tuning, options):
    assert "warning" not in project.generate(*tuning, *options).stderr
    project.edit("parts.j2", "(0, 4)", "(0, 8)")
    report = project.generate(*tuning, *options).stderr
    assert "ignoring 1 of 1 tuned entries: fill_ptx_2_8x8 has changed" in report


def test_an_absent_winner_is_reported_unless_an_option_left_it_out(project, tuning):
    assert "warning" not in project.generate(*tuning, "--only", "*_1_*").stderr
    project.edit("spec.toml", "[1, 2, 3]", "[1, 3]")
    assert "fill_ptx_2_8x8 is not in the library" in project.generate(*tuning).stderr


def test_variants_with_an_epilogue_need_not_have_won(project):
    epilogue = '[[epilogues]]\nname = "twice"\nexpression = "2 * x"\n'
    variant = '[[variants]]\nfamily = "gemm_tiny"\ntype = "f16"\nepilogue = "twice"\n'
    project.list_values(f"tile = [8, 8]\nvalue = [1, 2]\n{epilogue}{variant}")
    project.generate(*write_winner(project, 0), "--only-winners")
    packed = (project.output / "toys.wwcat").read_bytes()
    assert [name.encode() in packed for name in project.names()] == [True, False, True]
