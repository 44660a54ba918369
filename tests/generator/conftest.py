"""A scratch project with one small family, which tests edit and then generate."""

import json

import pytest

FILES = {
    "spec.toml": """\
version = 1
name = "toys"
architectures = ["sm_90a"]
family_folders = ["families"]

[[variants]]
family = "toy"
tile = [8, 8]
""",
    "families/toy/family.py": """\
from dataclasses import dataclass
from typing import Literal

from generator.expand import *


@dataclass(frozen=True)
class Toy(Family):
    tile: tuple[int, int]
    language: Literal["ptx", "sass"] = "ptx"
    value: int = 1

    def variant(self):
        reject_unless(self.value < 100, "the value must be below 100")
        target = "sm_80" if self.language == "ptx" else "sm_90a"
        name = f"fill_{self.language}_{self.value}"
        kernel = Kernel(name, f"toy/fill.{self.language}.j2", target, {"value": self.value})
        step = Step(kernel=kernel, grid=[1], block=[32], arguments={"d": ptr(gemm.d)})
        name += f"_{self.tile[0]}x{self.tile[1]}"
        return Variant(name=name, tile=(*self.tile, 1), requires=[], cost={"all": 1}, steps=[step])
""",
    "families/toy/fill.ptx.j2": """\
{% from "toy/parts.j2" import store %}
{{ kernel.header }}
{{ kernel.entry }}
{
{{ kernel.load_arguments }}
{{ store("%d") }}
    ret;
}
""",
    "families/toy/parts.j2": """\
{# Two lines
   of comment. #}
{% macro store(address) %}
{% for offset in (0, 4) %}
    st.global.u32 [{{ address }} + {{ offset }}], {{ value }};
{% endfor %}
{% endmacro %}
""",
    "families/toy/fill.sass.j2": """\
{{ kernel.header }}
.reg address[2], word
.ureg memory[2]
    ULDC.64 memory, global_descriptor ;
    LDC.64 address, d ;
{% include "toy/store.sass.j2" %}
    EXIT ;
""",
    "families/toy/store.sass.j2": """\
    MOV word, {{ value | hex }} ;
    STG.E desc[memory][address.64], word ;""",
}


class Project:
    def __init__(self, folder, run_command):
        self.folder = folder
        self.output = folder / "out"
        self.cache = folder / "cache"
        self._run_command = run_command
        self._written = []
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        self._written.append(name)

    def edit(self, name, old, new):
        path = next(self.folder / full for full in self._written if full.endswith(name))
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def list_values(self, lines):
        self.edit("spec.toml", "tile = [8, 8]", lines)

    def generate(self, *options, source="spec.toml", **keywords):
        arguments = ["generate", self.folder / source, "-o", self.output, *options]
        return self._run_command(*arguments, WARPWRIGHT_CACHE=self.cache, **keywords)

    def summary(self, *options):
        return json.loads(self.generate("--json", *options).stdout)

    def catalog(self):
        return json.loads((self.output / "catalog.json").read_text())

    def names(self):
        return [variant["name"] for variant in self.catalog()["variants"]]

    def contents(self):
        files = (path for path in self.output.rglob("*") if path.is_file())
        return {str(path.relative_to(self.output)): path.read_bytes() for path in files}


@pytest.fixture
def project(tmp_path, run_command):
    return Project(tmp_path / "my project", run_command)
