"""Which folders of sass_templates may use which, and the names that stored families use."""

import re
from pathlib import Path

TEMPLATES = Path(__file__).parents[2] / "sass_templates"
PRODUCTS = ("gemm", "conv", "linear", "experts", "quantize", "pack_weights")


def files_used_by(file):
    """Through imports, #include, and the names of templates."""
    text = file.read_text()
    for dots, module, names in re.findall(r"^ *from (\.+)([\w.]*) import (.*)", text, re.MULTILINE):
        base = file.parents[len(dots) - 1].joinpath(*module.split("."))
        yield from [base / name for name in names.split(", ")] if base.is_dir() else [base]
    for name in re.findall(r'"([\w./{}]+\.(?:j2|cuh?))"', text):
        is_from_top = (TEMPLATES / name.partition("/")[0]).is_dir() and not name.startswith(".")
        yield ((TEMPLATES if is_from_top else file.parent) / name).resolve()


def may_use(user, used):
    top, used_top = (path.relative_to(TEMPLATES).parts[0] for path in (user, used))
    if (used.parent / "family.py").exists():
        return used.parent == user.parent
    return used_top in (top, "common") or (used_top == "products" and top in PRODUCTS)


def test_a_family_uses_only_shared_code():
    files = [file for file in TEMPLATES.rglob("*") if file.suffix in (".py", ".j2", ".cu", ".cuh")]
    uses = [(file, used) for file in files for used in files_used_by(file)]
    assert len(uses) > len(files)
    assert [f"{user} uses {used}" for user, used in uses if not may_use(user, used)] == []


def test_a_stored_family_finds_files_that_have_moved(project):
    imports = """
from ..conv_wgmma import passes
from ..convolution.axes import *
from ..gemm_ffma.family import GemmFfma, product
from ..gemm_ffma.tile import WORD
from ..hopper.tiling import Tiling
"""
    project.edit("family.py", "from generator", imports + "from generator")
    project.edit("family.py", '{"value": self.value}', '{"value": WORD, "codes": CONSTANTS}')
    project.edit(
        "fill.ptx.j2",
        "{{ kernel.header }}",
        '{% import "hopper/pipeline.ptx.j2" as old %}\n{{ kernel.header }}',
    )
    project.generate("--stop-after", "expand")
    assert "[%d + 0], 4;" in (project.output / "sources/fill_ptx_1.ptx").read_text()
