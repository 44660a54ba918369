"""A release holds NVIDIA's libdevice, so it is not made without NVIDIA's agreement."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "build_tools/distribution/licences"
AGREEMENT = "These files are distributable: libdevice.10.bc"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def work(tmp_path):
    """What the release script has made by then, and a toolkit with only another part's licence."""
    libdevice = tmp_path / "a toolkit/nvvm/libdevice/libdevice.10.bc"
    write(libdevice, "")
    write(tmp_path / "a toolkit/LICENSE", "Another part's")
    write(tmp_path / "build/CMakeCache.txt", f"WARPWRIGHT_LIBDEVICE:FILEPATH={libdevice}\n")
    write(tmp_path / "package/info/licenses/LICENSE", "A package's")
    record = f'{{\n"extracted_package_dir": "{tmp_path}/package",\n}}'
    for name in ("fmt", "libmd", "llvmdev", "lz4-c-static", "nlohmann_json", "zlib", "zstd-static"):
        write(tmp_path / f"tools/conda-meta/{name}-1.0.json", record)
    packages = tmp_path / "tools/lib/python3.12/site-packages"
    write(packages / "nanobind-3.dist-info/licenses/LICENSE", "nanobind's")
    write(packages / "nanobind/ext/robin_map/include/tsl/robin_map.h", "/* MIT\n*/\ncode\n")
    return tmp_path


def gather(work, **variables):
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run([SCRIPT, work], env=environment, capture_output=True, text=True)


def test_the_release_stops_until_the_agreement_is_named(work):
    result = gather(work)
    assert result.returncode == 3
    assert "set CUDA_LICENSE" in result.stderr
    write(work / "terms.txt", AGREEMENT)
    gather(work, CUDA_LICENSE=work / "terms.txt").check_returncode()
    assert (work / "build/licenses/libdevice").read_text() == AGREEMENT


def test_the_toolkit_s_own_agreement_is_found(work):
    write(work / "a toolkit/doc/EULA.txt", AGREEMENT)
    gather(work).check_returncode()
    assert (work / "build/licenses/libdevice").read_text() == AGREEMENT
    assert (work / "build/licenses/robin_map").read_text() == "/* MIT\n*/\n"
