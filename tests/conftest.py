"""Fixtures for tests that run the built command. CTest sets the variables that they read."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def build_folder():
    return Path(os.environ.get("WARPWRIGHT_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def run_command(build_folder):
    """Runs warpwright, and checks that it ends with `status`. Other keywords set variables."""
    command = os.environ.get("WARPWRIGHT", build_folder / "bin/warpwright")

    def run(*arguments, status=0, **variables):
        result = subprocess.run(
            [command, *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
