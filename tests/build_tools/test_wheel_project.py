"""What build_tools/wheel says about a build that cannot be packed."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_build_that_is_only_configured_is_refused_with_the_remedy(tmp_path):
    build = tmp_path / "build"
    (build / "python/warpwright").mkdir(parents=True)
    command = ["cmake", "-S", ROOT / "build_tools/wheel", "-B", tmp_path / "out"]
    result = subprocess.run([*command, f"-DBUILD={build}"], capture_output=True, text=True)
    assert result.returncode != 0
    assert f"cmake --build {build} --target warpwright_python" in result.stderr
