"""The verb `compare`, on the emulator."""

import re
from pathlib import Path

import pytest


@pytest.fixture
def compare(run_command, nvcc):
    program = nvcc("scale.cu", "-arch=sm_90", "-cudart", "shared")

    def run(cubin, *options, status=0):
        words = ["compare", cubin, "--device", "emulator", *options, "--", program]
        return run_command(*words, status=status)

    run.program = program
    return run


@pytest.fixture
def edit(run_command, compare, tmp_path):
    """The program's cubin, with a piece of its listing replaced."""

    def assemble(old, new):
        listing = run_command("disasm", compare.program, "--kernel", "scale").stdout
        assert old in listing
        (tmp_path / "edited.sass").write_text(listing.replace(old, new))
        run_command("asm", tmp_path / "edited.sass", "-o", tmp_path / "edited.cubin")
        return tmp_path / "edited.cubin"

    return assemble


def test_an_edit_that_changes_no_result(compare, edit):
    lines = compare(edit(", 1.5 ;", ", 1.5 ;\n NOP ;"), "--launches", 2).stdout.splitlines()
    assert lines[0] == "8.5 after 2 launches"
    for launch in (1, 2):
        pattern = rf"scale, launch {launch}: same results; (\d+) instructions before, (\d+) after"
        before, after = map(int, re.fullmatch(pattern, lines[launch]).groups())
        assert after == before + 2  # One for each warp.


def test_the_program_goes_on_with_the_edited_kernel_s_results(compare, edit):
    lines = compare(edit(", 0.25 ;", ", 0.5 ;"), status=1).stdout.splitlines()
    assert lines[0] == "9.5 after 2 launches"
    assert lines[1].startswith("scale, launch 1: DIFFERENT results")
    assert lines[2].endswith("64 of 64 f32 values differ; [0] was 0.25 and is 0.5")
    assert lines[3].startswith("  in the buffer of argument 2, 64 of 64")
    assert len(lines) == 4


def test_a_tolerance_is_relative_to_the_largest_value(compare, edit):
    cubin = edit(", 1.5 ;", ", 1.625 ;")
    assert "results within 0.00098" in compare(cubin, "--tolerance", 0.001).stdout
    compare(cubin, "--tolerance", 0.0009, status=1)


def test_code_that_has_a_variable_s_address_in_its_instructions(compare, nvcc):
    lines = compare(nvcc("scale.cu", "-arch=sm_90", "-G", "-cubin")).stdout.splitlines()
    assert lines[0] == "8.5 after 2 launches"
    assert "same results" in lines[1]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("scale(float** values)", "parameter 2 of 'scale' has 8 bytes in the program, and 0"),
        ("other()", "launched none of the edited kernels"),
    ],
)
def test_a_cubin_that_does_not_fit_is_refused(compare, nvcc, tmp_path, kernel, message):
    (tmp_path / "wrong.cu").write_text(f'extern "C" __global__ void {kernel} {{}}')
    cubin = nvcc(tmp_path / "wrong.cu", "-arch=sm_90", "-cubin")
    assert message in compare(cubin, status=2).stderr
    assert "no kernel named 'absent'" in compare(cubin, "--kernel", "absent", status=2).stderr


def test_a_kernel_that_was_asked_for_must_be_compared(compare, nvcc, tmp_path):
    source = Path(__file__).with_name("scale.cu").read_text()
    (tmp_path / "two.cu").write_text(source + 'extern "C" __global__ void idle() {}')
    cubin = nvcc(tmp_path / "two.cu", "-arch=sm_90", "-cubin")
    assert "same results" in compare(cubin).stdout
    result = compare(cubin, "--kernel", "scale", "--kernel", "idle", status=2)
    assert "no launch was compared of idle" in result.stderr
