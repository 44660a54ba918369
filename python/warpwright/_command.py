"""Runs the programs that come with the package, and the CUDA Toolkit's."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

PREFIX = Path(__file__).absolute().parent
COMMAND = PREFIX / "bin/warpwright"


def environment() -> dict[str, str]:
    """The command expands templates with this Python, which has Jinja2."""
    return {"WARPWRIGHT_PYTHON": sys.executable, **os.environ}


def toolkit_program(name: str) -> Path:
    """Looks where `warpwright generate` does."""
    if home := os.environ.get("CUDA_HOME"):
        folders = [f"{home}/bin"]
    else:
        toolkits = filter(None, [os.environ.get("CUDA_PATH"), "/usr/local/cuda"])
        folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return Path(found)
    raise FileNotFoundError(
        f"this needs '{name}' from the CUDA Toolkit, which is not in {', '.join(folders)}; "
        "install release 12.8 or later, or set CUDA_HOME to where it is"
    )


def run(
    words: Sequence[str | Path],
    failure: type[Exception],
    folder: Path | None = None,
    variables: Mapping[str, str] = {},
) -> str:
    """Gives the program's output, or raises `failure` with its complaint."""
    result = subprocess.run(
        words, cwd=folder, env=environment() | dict(variables), capture_output=True, text=True
    )
    if result.returncode != 0:
        complaint = (result.stderr or result.stdout).strip()
        raise failure(complaint or f"{words[0]} ended with status {result.returncode}")
    return result.stdout
