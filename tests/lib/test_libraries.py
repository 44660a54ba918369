"""What a program that links the built libraries can rely on."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "lib/include"
SHARED = ["libwarpwright.so", "libwarpwright_core.so"]


def output_of(*command, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if "WARPWRIGHT" not in name}
    result = subprocess.run(
        list(map(str, command)),
        env=inherited | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("library", SHARED)
def test_exactly_the_declared_functions_are_exported(build_folder, library):
    header = "".join(file.read_text() for file in INCLUDE.rglob("*.h"))
    declared = set(re.findall(r"^WW_API [^(]*\b(ww_\w+)\(", header, re.MULTILINE))
    if "core" in library:
        declared -= {"ww_create", "ww_default_catalog", "ww_fill", "ww_copy", "ww_transpose"}
        declared -= {"ww_gather", "ww_scatter", "ww_one_hot"}
    symbols = output_of("nm", "-D", "--defined-only", "-j", build_folder / "lib" / library)
    assert set(symbols.split()) == declared


@pytest.mark.parametrize("library", SHARED)
def test_only_the_system_s_libraries_are_needed(build_folder, library):
    dynamic = output_of("readelf", "-d", build_folder / "lib" / library)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_+]+)", dynamic))
    assert "c" in needed
    assert needed <= {"c", "m", "dl", "pthread", "gcc_s", "stdc++", "ld"}


@pytest.mark.parametrize("header", sorted(file.name for file in INCLUDE.rglob("*.h")))
def test_each_header_is_strict_c99_and_cpp11_by_itself(header):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", f"-I{INCLUDE}"]
    for language in (["-std=c99", "-xc"], ["-std=c++11", "-xc++"]):
        output_of("cc", *flags, "-fsyntax-only", *language, INCLUDE / "warpwright" / header)


@pytest.fixture(scope="module")
def program(build_folder, tmp_path_factory):
    """tests/lib/programs/multiply.cc, as C++17 against the shared library."""
    path = tmp_path_factory.mktemp("program") / "multiply"
    libraries = build_folder / "lib"
    source = Path(__file__).parent / "programs/multiply.cc"
    flags = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", f"-I{INCLUDE}"]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lwarpwright"]
    output_of("c++", *flags, source, "-o", path, *linking)
    return path


def test_a_user_s_program_runs_on_the_emulator_when_asked(program):
    assert output_of(program, WARPWRIGHT_DEVICE="emulator") == "22 28 49 64\n"
    assert "must be 'gpu' or 'emulator'" in output_of(program, status=1, WARPWRIGHT_DEVICE="cpu")


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@pytest.mark.skipif(has_driver(), reason="there is a driver")
def test_the_emulator_is_no_silent_fallback(program):
    assert "WW_ERROR_NO_DRIVER: no NVIDIA driver is installed" in output_of(program, status=1)


@pytest.mark.parametrize(
    ("result", "message"), [(0, "too old: it supports CUDA 11.4"), (34, "the toolkit's stub")]
)
def test_a_driver_that_cannot_serve_is_named(program, tmp_path, result, message):
    source = tmp_path / "driver.c"
    source.write_text(f"int cuDriverGetVersion(int* out) {{ *out = 11040; return {result}; }}")
    output_of("cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1")
    assert message in output_of(program, status=1, LD_LIBRARY_PATH=str(tmp_path))


def test_a_recording_is_a_shape_file(program, run_command, tmp_path):
    shapes = tmp_path / "shapes.csv"
    output_of(program, WARPWRIGHT_DEVICE="emulator", WARPWRIGHT_RECORD=str(shapes))
    assert "\nf32 nn 2x2x3\n" in run_command("explain", "--shapes", shapes, "--gpu", "h100").stdout
