"""survey, on the emulator and a tiny library."""

import json

import pytest


@pytest.fixture
def survey(run_command, generate_flawed, tmp_path):
    rows = "".join(f"nn,{m},16,256\n" for m in range(3, 9))
    for name in ("calibration", "large", "llm"):
        (tmp_path / f"{name}.csv").write_text(f"op,m,n,k\n{rows}")

    def run(fault, status):
        library = ("--device", "emulator", "--catalog", generate_flawed([fault]))
        files = ("--suites", tmp_path, "-o", tmp_path / "out")
        result = run_command("survey", *library, *files, status=status, WARPWRIGHT_EMULATOR_SMS=6)
        return result.stderr if status == 2 else (tmp_path / "out/report.md").read_text()

    return run


def test_a_sound_library_passes_and_is_tuned(survey, tmp_path):
    report = survey("none", status=0)
    assert "runs of 1 variants, 0 failed" in report
    assert "| gemm calibration f32 | 6 of 6 |" in report
    assert "cuBLASLt cannot run on the emulator" in report
    assert "Its choices lose" in report
    (gpu,) = json.loads((tmp_path / "out/tuning.json").read_text())["gpus"]
    assert len(gpu["winners"]) == 6


def test_a_wrong_kernel_is_named_with_the_command_that_repeats_it(survey):
    report = survey("tail", status=1)
    assert "FAILED flawed_tail" in report
    assert "to repeat: warpwright verify" in report


def test_the_command_has_the_suites_beside_it(build_folder):
    shapes = build_folder / "share/warpwright/benchmarks/shapes"
    assert {"calibration", "large", "llm", "convnets"} <= {file.stem for file in shapes.iterdir()}


def test_an_earlier_survey_is_kept(survey, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.md").write_text("mine")
    assert "this folder is not empty" in survey("none", status=2)
    assert (tmp_path / "out/report.md").read_text() == "mine"
