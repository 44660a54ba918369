"""--kernel takes the name that a kernel has in C++."""

import subprocess

import pytest

SOURCE = """
namespace mine {
template <class T> __global__ void fill(T* x) { *x = 1; }
template __global__ void fill(int*);
template __global__ void fill(float*);
}
__global__ void clear(int* x) { *x = 0; }
__global__ void clear_all(int* x) { x[threadIdx.x] = 0; }
"""


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    source = tmp_path_factory.mktemp("names") / "kernels.cu"
    source.write_text(SOURCE)
    subprocess.run(["nvcc", "-arch=sm_90", "-cubin", source], cwd=source.parent, check=True)
    return source.with_suffix(".cubin")


def run(run_command, cubin, name, **keywords):
    launch = ("1xi32", "--block", 1, "--device", "emulator")
    return run_command("run", cubin, "--kernel", name, *launch, **keywords)


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("clear", "_Z5clearPi"),
        ("clear(int*)", "_Z5clearPi"),
        ("_Z5clearPi", "_Z5clearPi"),
        ("fill<int>", "_ZN4mine4fillIiEEvPT_"),
        ("mine::fill<float>", "_ZN4mine4fillIfEEvPT_"),
    ],
)
def test_a_name_picks_its_kernel(run_command, cubin, name, symbol):
    assert f"ran {symbol} " in run(run_command, cubin, name).stdout


def test_check_takes_every_instance_and_run_asks_which(run_command, cubin):
    report = run_command("check", cubin, "--kernel", "fill").stdout
    assert report.count("_ZN4mine4fill") == 2
    assert "clear" not in report
    complaint = run(run_command, cubin, "fill", status=2).stderr
    assert "2 kernels are called 'fill'" in complaint
    assert "mine::fill<float>(float*)" in complaint
    assert "there is no kernel 'lear'" in run(run_command, cubin, "lear", status=2).stderr


def test_compare_asks_for_the_symbol(run_command, cubin):
    compare = ("compare", cubin, "--kernel", "clear", "--device", "emulator", "--", "true")
    assert "they are _Z5clearPi\n" in run_command(*compare, status=2).stderr
