"""The guide for a model's owner works as it is written."""

import os
import sys
from pathlib import Path

import pytest

from tests.docs.transcripts import follow

pytest.importorskip("torch")
GUIDE = Path(__file__).parents[2] / "docs/guides/model.md"


@pytest.mark.emulator
def test_the_guide_prints_what_it_shows(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert follow(GUIDE, tmp_path, PATH=path, CUDA_VISIBLE_DEVICES="") == 1
