"""The verb `emulate`, on whole programs."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ("-arch=sm_90", "-cudart", "shared")


@pytest.fixture
def emulate(run_command, nvcc, tmp_path):
    program = nvcc("runtime.cu", *SHARED, "-lineinfo")

    def run(case, *options, **keywords):
        keywords["WARPWRIGHT_CACHE"] = tmp_path
        return run_command("emulate", *options, "--", program, case, **keywords)

    return run


@pytest.mark.parametrize(
    "case",
    [
        "host_memory",
        "pitched_memory",
        "streams",
        "captured_graph",
        "built_graph",
        "heap",
    ],
)
def test_a_program_passes_its_own_checks(emulate, case):
    result = emulate(case)
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_variables(emulate):
    result = emulate("symbols", "--allow-errors")
    assert result.stdout == "done\n"
    assert result.stderr == "error: a copy failed: it passes the end of its variable\n"


def test_a_cooperative_grid_may_fill_the_device_and_no_more(emulate):
    result = emulate("cooperative", "--sms", 10, "--allow-errors")
    assert result.stdout == "done\n"
    assert "must all fit on the device" in result.stderr


def test_a_kernel_s_lines_appear_when_the_host_waits(emulate):
    rest = "  1.50 warp wa 10000000000 c   7%\n"
    assert emulate("printing").stdout == f"launched\n0{rest}-1{rest}waited\ndone\n"


def test_a_failed_assert_may_be_left_to_the_program(emulate):
    result = emulate("assertion", "--allow-errors")
    assert result.stdout == "done\n"
    assert (
        "block: [0,0,0], thread: [3,0,0] Assertion `threadIdx.x < limit` failed." in result.stderr
    )


def test_the_seed_decides_the_order_and_the_cores_do_not(emulate):
    def outcome(seed, threads):
        return emulate("order", "--seed", seed, "--threads", threads).stdout

    assert outcome(1, 1) == outcome(1, 2) == outcome(1, 7) != outcome(2, 1)


def test_the_device_is_the_chip_that_was_asked_for(emulate):
    assert emulate("properties").stdout.startswith("9.0 132 232448\n")
    assert emulate("properties", "--chip", "sm_86", "--sms", 4).stdout.startswith("8.6 4 101376\n")


@pytest.mark.parametrize(
    ("case", "status", "message"),
    [
        ("overrun", 1, "offset 128 in the allocation of 128 bytes"),
        ("pageable", 1, "neither device, managed nor pinned memory"),
        ("texture", 3, "error: the emulator does not support cudaCreateTextureObject"),
    ],
)
def test_a_program_that_checks_nothing_still_fails(emulate, case, status, message):
    result = emulate(case, status=status)
    assert message in result.stderr
    assert "done" not in result.stdout


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("failed_assert", "Assertion `threadIdx.x < limit` failed"),
        ("large_block", "the block is 2048x1x1"),
        ("long_copy", "error: cuMemcpyDtoHAsync failed"),
        ("long_fill", "error: cuMemsetD8Async failed"),
        ("no_direction", "no such direction"),
        ("no_variable", "cudaErrorInvalidSymbol"),
    ],
)
def test_work_that_was_not_done_fails_the_run(emulate, case, message):
    result = emulate(case, status=1)
    assert message in result.stderr
    assert result.stdout == "done\n"


def test_an_unsupported_call_outlasts_a_pipe(run_command, nvcc):
    program = nvcc("runtime.cu", *SHARED, "-lineinfo")
    run_command("emulate", "--", "sh", "-c", '"$0" texture | cat', program, status=3)


def test_an_output_replaces_nothing_else_that_the_command_names(run_command, tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("race *\n")
    for words in (["--", kept], ["--suppress", kept, "true"], ["--page", kept, "true"]):
        result = run_command("emulate", "--json", f"{tmp_path}/./kept", *words, status=2)
        assert "would be overwritten" in result.stderr
    assert kept.read_text() == "race *\n"


@pytest.mark.parametrize(
    ("text", "note"), [("#!/bin/sh\r\n", "end in CR"), ("true\n", "starts with")]
)
def test_a_script_that_cannot_start_is_told_why(run_command, tmp_path, text, note):
    script = tmp_path / "script"
    script.write_text(text)
    script.chmod(0o700)
    assert note in run_command("emulate", "--", script, status=2).stderr


def test_a_temporary_folder_that_the_loader_would_split(run_command, tmp_path):
    (tmp_path / "a b").mkdir()
    assert "TMPDIR" in run_command("emulate", "true", status=2, TMPDIR=tmp_path / "a b").stderr


def test_the_exit_code_survives_a_parent_that_ignores_its_children(build_folder):
    result = subprocess.run(
        [build_folder / "bin/warpwright", "emulate", "false"],
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        check=False,
    )
    assert result.returncode == 1


def test_a_report_names_the_source_line_and_outlasts_a_script_that_hides_it(run_command, nvcc):
    program = nvcc("runtime.cu", *SHARED, "-lineinfo")
    result = run_command("emulate", "--", "sh", "-c", '"$0" overrun; true', program, status=1)
    assert "runtime.cu:" in result.stderr


def test_the_profile_covers_the_program(emulate, tmp_path):
    assert "runtime.cu:" in emulate("heap", "--page", tmp_path / "page.html").stdout
    assert "use_heap" in (tmp_path / "page.html").read_text()


def test_a_program_without_code_for_the_chip_is_told_how_to_build(emulate):
    assert "build it with -arch=sm_80" in emulate("overrun", "--chip", "sm_80", status=3).stderr


def test_a_call_can_be_made_to_fail(emulate):
    result = emulate("heap", status=9, WARPWRIGHT_EMULATOR_FAIL="cuMemAlloc:1:2")
    assert "cudaMalloc" in result.stdout


def test_the_static_runtime_is_told_which_flag_to_add(run_command, nvcc):
    result = run_command("emulate", "--", nvcc("scale.cu", "-arch=sm_90"), status=2)
    assert "add -cudart shared" in result.stderr


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_ptx_is_compiled_for_the_chip(run_command, nvcc, tmp_path, chip):
    program = nvcc(
        "scale.cu", "-arch=compute_75", "-cudart", "shared", "--default-stream", "per-thread"
    )
    result = run_command("emulate", "--chip", chip, "--", program, WARPWRIGHT_CACHE=tmp_path)
    assert result.stdout == "8.5 after 2 launches\n"


@pytest.mark.parametrize("flag", ["-G", "-rdc=true"])
def test_functions_in_sections_of_their_own(run_command, nvcc, flag):
    program = nvcc("calls.cu", *SHARED, flag, *["-lineinfo"] * (flag != "-G"))
    result = run_command("emulate", "--", program, status=1)
    assert result.stdout == "halving 1\n0 0.5 8 1.5\n"
    assert "out of bounds" in result.stderr
    assert "calls.cu:9" in result.stderr


def test_the_driver_api(run_command, nvcc, tmp_path):
    result = run_command("emulate", "--", nvcc("driver.cu", "-lcuda"), WARPWRIGHT_CACHE=tmp_path)
    assert result.stdout == "52, and 218 for bad PTX\n"
    assert "warning: cuModuleLoadData failed: ptxas" in result.stderr


def test_warpwright_s_own_runtime_finds_every_function(run_command, build_folder, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(48, dtype="f4"))
    launch = [ROOT / "tests/emulator/scale.sass", f"{tmp_path}/x.npy:{tmp_path}/y.npy", 2, 48]
    run_command("emulate", "--", build_folder / "bin/warpwright", "run", *launch, "--device", "gpu")
    assert np.load(tmp_path / "y.npy").tolist() == list(range(0, 96, 2))


def test_cub_s_scan_with_more_blocks_than_fit(run_command, nvcc):
    result = run_command("emulate", "--sms", 1, "--", nvcc("scan.cu", *SHARED))
    assert result.stdout == "200000 are right\n"


def test_the_program_has_its_arguments_and_gives_the_exit_code(run_command):
    result = run_command("emulate", "--", "sh", "-c", 'echo "$0"; exit 7', "--help", status=7)
    assert result.stdout == "--help\n"
    assert "signal" in run_command("emulate", "--", "sh", "-c", "kill $$", status=143).stderr
    assert "cannot run './absent'" in run_command("emulate", "--", "./absent", status=2).stderr


def test_the_cmake_function(build_folder, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES CUDA)
        enable_testing()
        add_executable(warpwright::command IMPORTED)
        set_target_properties(warpwright::command PROPERTIES
                              IMPORTED_LOCATION "{build_folder.resolve()}/bin/warpwright")
        include("{ROOT}/build_tools/cmake/warpwright_add_test.cmake")
        add_executable(scale "{ROOT}/tests/stand_in/scale.cu")
        warpwright_add_test(NAME scale COMMAND scale OPTIONS --seed 3)
    """)
    build = tmp_path / "my build"
    subprocess.run(
        ["cmake", "-S", tmp_path, "-B", build, "-DCMAKE_CUDA_ARCHITECTURES=90"], check=True
    )
    subprocess.run(["cmake", "--build", build], check=True)
    assert "8.5 after 2 launches" in subprocess.check_output(["ctest", "-V"], cwd=build, text=True)
