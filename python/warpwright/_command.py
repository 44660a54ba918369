"""Runs the `warpwright` command that comes with the package."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

PREFIX = Path(__file__).absolute().parent
COMMAND = PREFIX / "bin/warpwright"
_MISSING = 3  # Its exit status.


def environment() -> dict[str, str]:
    """The command expands templates with this Python, which has Jinja2."""
    return {"WARPWRIGHT_PYTHON": sys.executable, **os.environ}


def run(
    words: Sequence[str | Path],
    failure: type[Exception],
    missing: type[Exception] | None = None,
    folder: Path | None = None,
    variables: Mapping[str, str] = {},
) -> str:
    """Gives the command's output, or raises `failure` with its complaint.

    `missing`, if given, is raised instead when a tool or the GPU is missing.
    """
    result = subprocess.run(
        [COMMAND, *words],
        cwd=folder,
        env=environment() | dict(variables),
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        complaint = (result.stderr or result.stdout).strip()
        kind = missing if missing and result.returncode == _MISSING else failure
        raise kind(complaint or f"warpwright ended with status {result.returncode}")
    return result.stdout
