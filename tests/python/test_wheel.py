"""Packs the build folder as a wheel, and uses it in a clean environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jinja2
import markupsafe
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, build_folder):
    """pip is given a git URL, of a repository that holds the working tree's package."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("python", "build_tools/wheel"):
        shutil.copytree(ROOT / name, folder / "clone" / name, ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "CMakeLists.txt", "LICENSE"):
        shutil.copy(ROOT / name, folder / "clone")
    git = ["git", "-C", folder / "clone", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *words], check=True)
    settings = ["cmake.source-dir=build_tools/wheel", f"cmake.define.BUILD={build_folder}"]
    options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", folder]
    source = f"git+{(folder / 'clone').as_uri()}"
    subprocess.run([*PIP, "wheel", source, *options, *(f"-C{x}" for x in settings)], check=True)
    (made,) = folder.glob("*.whl")
    return made


@pytest.fixture(scope="module")
def run_installed(wheel):
    """The dependencies are linked in, so that the test needs no network."""
    venv = wheel.parent / "venv"
    clean = {name: value for name, value in os.environ.items() if name.startswith("WARPWRIGHT_DEV")}
    clean |= {"PATH": f"{venv}/bin:/usr/bin:/bin", "HOME": str(wheel.parent)}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [*PIP, "--python", venv / "bin/python", "install", "--no-deps", "--no-index", wheel]
    subprocess.run(install, env=clean, check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    for module in (jinja2, markupsafe, np):
        for path in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (packages / path.name).symlink_to(path)

    def run(*words, status=0, **variables):
        result = subprocess.run(
            words, cwd=venv, env=clean | variables, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def test_it_is_typed_and_holds_the_kernels_once(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"warpwright/py.typed", "warpwright/_native.pyi"} <= set(names)
    assert "warpwright/share/warpwright/benchmarks/shapes/calibration.csv" in names  # For survey.
    assert [name for name in names if "libwarpwright." in name] == [
        "warpwright/lib/libwarpwright.so.0"
    ]


def test_kernels_run_without_a_toolkit(run_installed):
    program = """
import numpy, warpwright
a = warpwright.to_device(numpy.full((4, 4), 2, "f2"))
print(warpwright.matmul(a, a).get().sum(), warpwright.__file__)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libwarpwright" in line})
"""
    total, *files = run_installed("python", "-c", program, CUDA_HOME="/nowhere").split()
    assert total == "256.0"
    assert all("/venv/lib/" in file for file in files)


def test_expressions_and_templates(run_installed):
    toolkit = str(Path(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas").parents[1])
    program = f"""
import numpy, warpwright
x = warpwright.evaluate("x * x", x=warpwright.to_device(numpy.full(2, 3, "f4")))
source = open({str(ROOT / "tests/emulator/scale.sass")!r}).read().replace("FMUL", "{{{{ op }}}}")
warpwright.compile(source, {{"op": "FADD"}})["scale"](x, 1, 2, grid=1, block=64)
print(x.get())
"""
    assert run_installed("python", "-c", program, CUDA_HOME=toolkit) == "[10. 10.]\n"


def test_the_command(run_installed, wheel):
    assert "gemm_" in run_installed(
        "warpwright", "explain", "gemm", "-m8", "-n8", "-k8", "--gpu=h100"
    )
    assert "alexnet" in run_installed("warpwright", "bench", "network", "--network=?", status=2)
    spec = wheel.parent / "spec.toml"
    spec.write_text('version = 1\n[[variants]]\nfamily = "gemm_tiny"\ntype = "f16"\n')
    run_installed("warpwright", "generate", spec, "-o", "library", "--stop-after", "expand")
    assert list((wheel.parent / "venv/library").glob("sources/*.ptx"))
