"""Runs the commands in docs/tutorial.md, and assembles the example in docs/sass.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.asm import tools

DOCS = tools.ROOT / "docs"


def test_the_tutorial_prints_what_it_shows(tmp_path):
    folders = [
        Path(program).parent for program in (tools.COMMAND, sys.executable, tools.tool("nvcc"))
    ]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    shutil.copytree(DOCS / "tutorial", tmp_path, dirs_exist_ok=True)
    blocks = re.findall(r"```console\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)
    assert len(steps) > 15
    for command, shown in steps:
        result = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, result.stdout, re.S), f"$ {command}\n{result.stdout}"
        assert (result.returncode != 0) == ("error:" in shown), command


def test_the_example_in_the_reference_assembles():
    example = re.search(r"```\n(\.target.*?)```", (DOCS / "sass.md").read_text(), re.S)[1]
    assert "STG.E" in tools.read_with(tools.assemble(example), tools.tool("nvdisasm"), "-c")
