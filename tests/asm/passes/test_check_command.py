"""The check verb, on our sources and on what ptxas compiled."""

import itertools
import json
import random

import pytest

from tests.asm import corpus, tools

BROKEN = """.target sm_90a
.kernel broken
.threads 128
.reg value
    {write=2} S2R value, SR_TID.X ;
    {wait=none} STS [value], value ;
    EXIT ;
"""


@pytest.fixture
def broken(tmp_path):
    path = tmp_path / "broken.sass"
    path.write_text(BROKEN)
    return path


def test_a_hazard_names_its_place_value_and_cure(run_command, broken):
    report = run_command("check", broken, status=1).stdout
    assert f"{broken}:6:17: error: 'value' (R0) is read before the S2R at line 5 has" in report
    assert "note: wait on scoreboard 2" in report
    assert "64 warps an SM (16 x 128 threads)" in report


def test_asm_refuses_a_hazard_and_check_finds_it_in_the_cubin(run_command, broken, tmp_path):
    cubin = tmp_path / "broken.cubin"
    assert run_command("asm", broken, "-o", cubin, status=2).stderr.count("is read before") == 1
    assert not cubin.exists()
    run_command("asm", broken, "-o", cubin, "--unchecked")
    report = json.loads(run_command("check", cubin, "--json", status=1).stdout)
    [finding] = report["kernels"][0]["findings"]
    assert (finding["kind"], finding["where"]) == ("missing_wait", f"{broken}:6")


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--kernel", "other"), "it has: broken"), (("--threads", "2000"), "from 0 to 1024")],
)
def test_bad_options_are_refused(run_command, broken, flags, message):
    assert message in run_command("check", broken, *flags, status=2).stderr


def test_other_targets_are_not_passed_off_as_checked(run_command, tmp_path):
    cubin = tmp_path / "ampere.cubin"
    cubin.write_bytes(tools.compile_kernels("sm_80"))
    assert "nothing was checked" in run_command("check", cubin, status=2).stderr


def test_nvcc_output_is_clean_before_and_after_rescheduling(run_command, tmp_path):
    image = tools.compile_kernels("sm_90a")
    rescheduled = tools.assemble(tools.disassemble(image), "--reschedule")
    assert rescheduled != image
    for content in (image, rescheduled):
        (tmp_path / "kernels.cubin").write_bytes(content)
        assert "error" not in run_command("check", "--quiet", tmp_path / "kernels.cubin").stdout


@pytest.mark.parametrize("name", ["libcublas.so", "libcurand.so"])
def test_a_sample_of_the_toolkits_libraries_is_clean(run_command, tmp_path, name):
    library = corpus.library_path(name)
    if not library.exists():
        pytest.skip(f"no {library}")
    cubins = corpus.cubins_of(library, "sm_90", tmp_path)
    random.Random(1).shuffle(cubins)
    with_kernels = (x for x in cubins if "registers" in run_command("disasm", "--list", x).stdout)
    for cubin in itertools.islice(with_kernels, 8):
        run_command("check", "--quiet", cubin)


def test_the_shipped_pooling_kernels_are_clean(run_command, build_folder):
    """They hold packed comparisons, of which the toolkit's libraries have few."""
    cubins = list(build_folder.glob("default_library/cubins/pool_*.sm_90.cubin"))
    assert cubins
    for cubin in cubins:
        run_command("check", "--quiet", cubin)
