"""What the build's parts depend on, in a folder that is configured as the quickstart leaves it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, fails=False):
    result = subprocess.run(command, capture_output=True, text=True)
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def without_llvm(tmp_path_factory, build_folder):
    folder = tmp_path_factory.mktemp("build")
    cache = (build_folder / "CMakeCache.txt").read_text()
    toolkit = Path(re.search(r"^CUDAToolkit_BIN_DIR:PATH=(.*)", cache, re.MULTILINE)[1]).parent
    (folder / "toolkit").symlink_to(toolkit)
    cmake = ("env", "-u", "CUDAToolkit_ROOT", f"CUDA_HOME={folder}/toolkit", "cmake")
    options = (f"-DWARPWRIGHT_PYTHON={sys.executable}", "-DWARPWRIGHT_LLVM_CONFIG=")
    run(*cmake, "-S", ROOT, "-B", folder, "-G", "Ninja", *options)
    return folder


def test_cuda_home_chooses_the_toolkit(without_llvm):
    assert f"={without_llvm}/toolkit/bin/nvcc\n" in (without_llvm / "CMakeCache.txt").read_text()


def test_the_quickstart_shares_the_assembler_and_needs_no_llvm(without_llvm):
    commands = run("ninja", "-C", without_llvm, "-t", "commands", "first_command", "first_emulator")
    assert "libww_asm.a" in commands
    assert "LLVM" not in commands


def test_the_rest_says_what_it_lacks(without_llvm, tmp_path):
    ninja = ("ninja", "-C", without_llvm)
    assert "LLVM 19 or later" in run(*ninja, "-t", "commands", "warpwright_installable")
    assert "run build_tools/setup" in run(*ninja, "ww_llvm", fails=True)
    complaint = run("cmake", "--install", without_llvm, "--prefix", tmp_path, fails=True)
    assert "run build_tools/build" in complaint
    assert not list(tmp_path.iterdir())


def test_only_the_generator_s_parts_make_the_kernels_stale(without_llvm):
    query = run("ninja", "-C", without_llvm, "-t", "query", "default_library/ww_default.wwcat")
    inputs = [line.strip() for line in query.partition("outputs:")[0].splitlines()[2:]]
    causes = " ".join(name for name in inputs if not name.startswith("||"))  # Those only order.
    assert "libww_stages.a" in causes
    assert not re.search(r"bin/warpwright|harness|emulator", causes)
