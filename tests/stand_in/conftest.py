import functools
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """Compiles a source of this folder, or any other by its full path, and gives the output."""

    @functools.cache
    def compile_once(source, *flags):
        output = tmp_path_factory.mktemp("program") / Path(source).stem
        command = ["nvcc", "-std=c++17", Path(__file__).parent / source, *flags, "-o", output]
        subprocess.run(command, check=True)
        return output

    return compile_once
