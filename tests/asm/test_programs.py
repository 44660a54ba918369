"""`check` and `run` on a host program, whose kernels lie in several cubins."""

import json
import re

import numpy as np
import pytest

from tests.asm import tools

UNIT = """
extern "C" __global__ void {name}(const int* from, int* to) {{ *to = *from + {step}; }}
static __global__ void shared_name(int* to) {{ *to = {step}; }}
void launch_{name}() {{ shared_name<<<1, 1>>>(nullptr); }}
"""
TARGETS = ["-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_90,code=sm_90"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """nvcc puts a cubin with no kernel first, and then one for each source and target."""
    folder = tmp_path_factory.mktemp("program")
    (folder / "first.cu").write_text(UNIT.format(name="first", step=1) + "int main() {}")
    (folder / "second.cu").write_text(UNIT.format(name="second", step=2))
    sources = sorted(folder.glob("*.cu"))
    tools.succeed(tools.tool("nvcc"), *TARGETS, "--no-compress", *sources, "-o", folder / "program")
    return folder / "program"


def test_check_covers_every_cubin_and_names_what_it_leaves_out(run_command, program):
    report = json.loads(run_command("check", program, "--json").stdout)
    assert {"first", "second"} < {kernel["name"] for kernel in report["kernels"]}
    assert len({kernel["cubin"] for kernel in report["kernels"]}) == 2
    assert list(report["unchecked_cubins"]) == ["sm_75"]
    assert re.fullmatch(
        r"not checked: \d cubins for sm_75\n", run_command("check", program, "--quiet").stdout
    )


def test_check_finds_a_hazard_in_the_last_cubin(run_command, program, tmp_path):
    good, source, bad = (tmp_path / name for name in ("good.cubin", "bad.sass", "bad.cubin"))
    run_command("disasm", program, "--arch", "sm_90", "--kernel", "second", "--extract", "-o", good)
    source.write_text(re.sub(r"wait=[0-9,]+", "", run_command("disasm", good).stdout))
    run_command("asm", source, "--unchecked", "-o", bad)
    broken = tmp_path / "broken"
    broken.write_bytes(program.read_bytes().replace(good.read_bytes(), bad.read_bytes()))
    assert "is read before" in run_command("check", broken, status=1).stdout
    run_command("check", broken, "--kernel", "first")


def test_check_never_passes_a_file_with_no_kernel(run_command, program, tmp_path):
    empty = tmp_path / "empty.cubin"
    listed = run_command("disasm", program, "--list").stdout
    index = re.search(r"^(\d+)  sm_90 .*\n(?! )", listed, re.MULTILINE)[1]
    run_command("disasm", program, "--index", index, "--extract", "-o", empty)
    for path in (empty, tools.tool("true")):
        assert "nothing was checked" in run_command("check", path, status=2).stderr
    assert "first, second" in run_command("check", program, "--kernel", "third", status=2).stderr


@pytest.mark.parametrize(("kernel", "result"), [("first", 41), ("second", 42)])
def test_run_finds_a_kernel_in_any_cubin(run_command, program, tmp_path, kernel, result):
    source, target = tmp_path / "from.npy", tmp_path / "to.npy"
    np.save(source, np.array([40], np.int32))
    launch = ["--kernel", kernel, "--block", 1, "--device", "emulator"]
    run_command("run", program, source, f"1xi32:{target}", *launch)
    assert np.load(target).tolist() == [result]


def test_run_asks_which_of_two_namesakes(run_command, program, tmp_path):
    target = tmp_path / "to.npy"
    launch = ["run", program, f"1xi32:{target}", "--kernel", "_Z11shared_namePi", "--block", 1]
    launch += ["--device", "emulator"]
    indices = re.search(r"--index: (\d+), (\d+)", run_command(*launch, status=2).stderr).groups()
    for step, index in enumerate(indices, 1):
        run_command(*launch, "--index", index)
        assert np.load(target).tolist() == [step]
