"""Runs the commands in docs/tutorial.md, and assembles the example in docs/sass.md."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.asm import tools
from tests.docs.transcripts import follow

DOCS = tools.ROOT / "docs"


def test_the_tutorial_prints_what_it_shows(tmp_path):
    folders = [
        Path(program).parent for program in (tools.COMMAND, sys.executable, tools.tool("nvcc"))
    ]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    shutil.copytree(DOCS / "tutorial", tmp_path, dirs_exist_ok=True)
    assert follow(DOCS / "tutorial.md", tmp_path, PATH=path) > 15


def test_the_example_in_the_reference_assembles():
    example = re.search(r"```\n(\.target.*?)```", (DOCS / "sass.md").read_text(), re.S)[1]
    assert "STG.E" in tools.read_with(tools.assemble(example), tools.tool("nvdisasm"), "-c")
