"""Each guide works as it is written, on the emulator and against an installed Warpwright."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.docs.transcripts import follow

GUIDES = Path(__file__).parents[2] / "docs/guides"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build_folder):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", build_folder, "--prefix", folder], check=True)
    return folder


@pytest.mark.parametrize("name", ["application", "library", "operator", "kernels"])
def test_a_guide_prints_what_it_shows(prefix, tmp_path, name):
    commands = follow(
        GUIDES / f"{name}.md",
        tmp_path,
        PATH=f"{prefix}/bin:{os.environ['PATH']}",
        CMAKE_PREFIX_PATH=prefix,
        PKG_CONFIG_PATH=prefix / "lib/pkgconfig",
        WARPWRIGHT_DEVICE="emulator",
    )
    assert commands >= 2
