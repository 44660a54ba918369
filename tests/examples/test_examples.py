"""The examples, built outside the tree against an install prefix that has been moved."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ALL_RIGHT = "2145 of 2145 elements are right\n"


def run(*command, **variables):
    environment = os.environ | {"WARPWRIGHT_DEVICE": "emulator"}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build_folder):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build_folder, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build_example(name, folder, prefix, generator):
    source = shutil.copytree(ROOT / "examples" / name, folder / "my source")
    build = folder / "my build"
    run("cmake", "-S", source, "-B", build, "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return source, build


def test_the_package_names_neither_the_tree_nor_the_build(prefix, build_folder):
    for file in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(ROOT) not in file.read_text()
        assert str(build_folder) not in file.read_text()


def test_the_binaries_need_only_the_system_s_own_libraries(prefix):
    system = ("libc.", "libm.", "libdl.", "libpthread.", "libstdc++.", "libgcc_s.", "ld-linux")
    system += ("libwarpwright_cuda.",)  # The stand-ins' driver, which the command provides.
    for binary in [prefix / "bin/warpwright", *prefix.rglob("*.so")]:
        lines = run("readelf", "--dynamic", binary).splitlines()
        needed = [line.split("[")[1] for line in lines if "(NEEDED)" in line]
        assert needed
        assert [name for name in needed if not name.startswith(system)] == []


def test_the_default_library_is_under_48_megabytes(prefix):
    assert next(prefix.rglob("libwarpwright.so")).stat().st_size < 48e6


def test_find_package(prefix, tmp_path):
    _, build = build_example("prebuilt", tmp_path, prefix, "Ninja")
    assert run(build / "multiply") == ALL_RIGHT
    libraries = next(prefix.rglob("libwarpwright_emulator.so")).parent
    assert run(build / "multiply_static", LD_LIBRARY_PATH=libraries) == ALL_RIGHT


def test_decoding_agrees_with_the_cpu(prefix, tmp_path):
    _, build = build_example("decode", tmp_path, prefix, "Ninja")
    assert run(build / "decode", "--small").endswith("10 of 10 steps agree with the CPU\n")


def test_pkg_config(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples/prebuilt", tmp_path / "source")
    run("make", "-C", source, PKG_CONFIG_PATH=next(prefix.rglob("pkgconfig")))
    assert run(source / "multiply") == ALL_RIGHT


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_library_of_one_s_own_follows_its_templates(prefix, tmp_path, generator):
    source, build = build_example("own_library", tmp_path, prefix, generator)
    report = run(build / "choose")
    assert report.startswith("gemm_naive_")
    assert report.endswith("from 20 to 20\n")
    assert "Generating the kernels" not in run("cmake", "--build", build)

    template = source / "families/gemm_naive/gemm.ptx.j2"
    template.write_text(template.read_text().replace("%sum, 0.0", "%sum, 1.0"))
    run("cmake", "--build", build)
    assert run(build / "choose").endswith("from 21 to 21\n")


def test_a_library_of_one_s_own_is_cut_down_to_its_tuning(prefix, tmp_path):
    source, build = build_example("own_library", tmp_path, prefix, "Ninja")
    shapes, tuning = tmp_path / "shapes.csv", source / "tuning.json"
    command = prefix / "bin/warpwright"
    catalog = ["--catalog", build / "mykernels_generated"]
    before = run(build / "choose", WARPWRIGHT_RECORD=shapes)
    run(command, "tune", "gemm", "--shapes", shapes, *catalog, "-o", tuning)

    project = source / "CMakeLists.txt"
    project.write_text(project.read_text().replace("SPEC", "TUNING tuning.json ONLY_WINNERS SPEC"))
    run("cmake", "--build", build)
    after = run(build / "choose")
    assert after.endswith("from 20 to 20\n")
    assert after.count(" us\n") < before.count(" us\n")
    assert "it won when" in run(command, "explain", "gemm", "--shapes", shapes, *catalog)


def test_the_tutorial_on_operations_runs_as_it_is_written(prefix, tmp_path, build_folder):
    source = shutil.copytree(ROOT / "examples/rms_norm", tmp_path / "rms_norm")
    files = "".join(path.read_text() for path in source.rglob("*.*") if path.suffix != ".pyc")
    assert files.count("\n") < 150
    page = (ROOT / "docs/operations.md").read_text()
    variables = {
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": prefix,
        "PYTHONPATH": build_folder / "python",
    }
    printed = ""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "sh":
            printed += run("bash", "-ec", f"cd '{source}'\n{text}", **variables)
        elif language == "text":
            assert printed.endswith(text)
        else:
            assert text in files
    assert re.search(r"\b0 failed", printed)
    assert "it won when" in printed
