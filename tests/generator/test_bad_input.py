"""A mistake gives its file, line and cause, and leaves the output folder as it was."""

import pytest

IN_VARIANT = "note: in variant fill_ptx_1_8x8"

# The file, the text to replace, its replacement, and what the report must contain.
MISTAKES = [
    ("spec.toml", "version = 1\n", "", ["spec.toml:1: error: the spec has no version"]),
    ("spec.toml", "version = 1", "version = 2", ["spec.toml:1:", "has version 2"]),
    ("spec.toml", "version = 1", 'version = "1"', ["spec.toml:1:", "must be a plain integer"]),
    ("spec.toml", "name = ", "name =\u00a0", ["spec.toml:2:7:", "has a no-break space"]),
    ("spec.toml", '"toys"', "toys", ["spec.toml:2:8: error: not TOML"]),
    ("spec.toml", '"toys"', '"my toys"', ["spec.toml:2:", "not a C identifier"]),
    ("spec.toml", "architectures", "architecture", ["spec.toml:3:", "mean 'architectures'"]),
    ("spec.toml", "sm_90a", "sm_75", ["spec.toml:3:", "'sm_75' is not an architecture"]),
    ("spec.toml", "sm_90a", "sm_999", ["sm_999"]),
    ("spec.toml", '["sm_90a"]', "[9.0]", ["spec.toml:3:", "must be a list of strings"]),
    ("spec.toml", '["families"]', '["absent"]', ["spec.toml:4:", "absent' does not exist"]),
    ("spec.toml", "[[variants]]", "[variants]", ["spec.toml:6:", "[[variants]] tables"]),
    ("spec.toml", 'family = "toy"\n', "", ["spec.toml:6:", "must name one 'family'"]),
    ("spec.toml", '"toy"', '"tyo"', ["spec.toml:7:", "no family 'tyo'", "mean 'toy'"]),
    ("spec.toml", "tile = [8, 8]", "", ["spec.toml:6:", "toy needs 'tile'"]),
    ("spec.toml", "tile =", "tiles =", ["spec.toml:8:", "no field 'tiles'", "mean 'tile'"]),
    ("spec.toml", "[8, 8]", "[8]", ["spec.toml:8:", "'tile' is [8], but must be a list of 2"]),
    ("spec.toml", "[8, 8]", "[]", ["spec.toml:8:", "lists no values"]),
    ("spec.toml", "[8, 8]", "[8, 8]\nvalue = true", ["spec.toml:9:", "must be an integer"]),
    ("spec.toml", "[8, 8]", '[8, 8]\nlanguage = "c"', ["spec.toml:9:", 'one of "ptx", "sass"']),
    ("spec.toml", "[8, 8]", "[8, 8]\neach = [1]", ["spec.toml:9:", "list of tables"]),
    ("spec.toml", "[8, 8]", "[8, 8]\nvalue = 100", ["spec.toml:6:", "must be below 100"]),
    ("family.py", "(self):", "(self)", ["toy/family.py:13: error:"]),
    ("family.py", "gemm.d", "gemm.e", ["toy/family.py:18: error:", "'e'", "spec.toml:6"]),
    ("family.py", "return Variant", "Variant", ["toy/family.py:13: error:", "return a Variant"]),
    ("family.py", "@dataclass(frozen=True)", "", ["toy/family.py: error:", "one dataclass"]),
    ("family.py", '"all": 1', '"all": 0.5', ["0.5 is not an integer", IN_VARIANT]),
    ("family.py", '"all": 1', '"all": "speed"', ["speed", "fill_ptx_1_8x8"]),
    ("family.py", "toy/fill.", "fill.", ["no template 'fill.ptx.j2'", IN_VARIANT]),
    ("fill.ptx.j2", "toy/parts", "toy/part", ["toy/fill.ptx.j2:1: error: there is no template"]),
    ("parts.j2", "endfor", "endif", ["toy/parts.j2:6: error:", "endif", IN_VARIANT]),
    ("parts.j2", "{{ value }}", "{{ fail('no way') }}", ["toy/parts.j2:5: error: no way"]),
    (
        "parts.j2", "{{ value }}", "{{ valeu }}",
        ["toy/parts.j2:5: error: 'valeu' is undefined", "from toy/fill.ptx.j2:6", IN_VARIANT],
    ),
    (
        "parts.j2", "{{ value }}", "%nothing",
        ["toy/parts.j2:5: error:", "expands to: st.global.u32 [%d + 0], %nothing;", IN_VARIANT],
    ),
    ("fill.ptx.j2", "    ret;", "    retire;", ["toy/fill.ptx.j2:7: error:", IN_VARIANT]),
]  # fmt: skip


@pytest.mark.parametrize(("file", "old", "new", "expected"), MISTAKES)
def test_a_mistake_is_placed_and_nothing_is_written(project, file, old, new, expected):
    project.edit(file, old, new)
    report = project.generate(status=2).stderr
    assert [part for part in expected if part not in report] == [], report
    assert "Traceback" not in report
    assert not project.output.exists()


def test_an_assembler_error_names_the_included_template(project):
    project.list_values('tile = [8, 8]\nlanguage = "sass"')
    project.edit("store.sass.j2", ", word ;", ", wrod ;")
    report = project.generate(status=2).stderr
    assert report.startswith("toy/store.sass.j2:2:")
    assert "wrod" in report
    assert "note: in variant fill_sass_1_8x8" in report


def test_different_things_cannot_share_a_name(project):
    project.list_values("tile = [[8, 8], [4, 4]]")
    project.edit("family.py", '{"value": self.value}', '{"value": self.tile[0]}')
    assert "kernel fill_ptx_1 has other code" in project.generate(status=2).stderr
    project.edit("family.py", "{self.tile[0]}x{self.tile[1]}", "any")
    assert "two different variants are named" in project.generate(status=2).stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--only", "fill_ptx_1_8x9"], "did you mean 'fill_ptx_1_8x8'?"),
        (["--arch", "hopper"], "'hopper' is not an architecture"),
        (["--name", "3d"], "not a C identifier"),
        (["--families", "absent"], "'absent' is not a folder"),
        (["--tuning", "absent.json"], "absent.json"),
    ],
)
def test_a_wrong_option_is_named(project, options, expected):
    assert expected in project.generate(*options, status=2).stderr
    assert not project.output.exists()


def test_a_missing_or_binary_spec(project):
    assert "No such file" in project.generate(source="absent.toml", status=2).stderr
    (project.folder / "spec.toml").write_bytes("version = 1".encode("utf-16"))
    assert "not UTF-8" in project.generate(status=2).stderr


def test_a_template_in_another_encoding_is_placed(project):
    template = next(project.folder.rglob("fill.ptx.j2"))
    template.write_bytes("\n// 5 µs\n".encode("latin-1") + template.read_bytes())
    assert project.generate(status=2).stderr.startswith("toy/fill.ptx.j2:2: error: this is not UTF")


def test_a_failure_keeps_the_earlier_library(project):
    project.generate()
    expected = project.contents()
    project.edit("fill.ptx.j2", "    ret;", "    retire;")
    project.generate(status=2)
    assert project.contents() == expected


def test_files_of_the_user_are_never_replaced(project):
    project.write("out/sources/precious.cpp", "mine")
    assert "sources' is in the way" in project.generate(status=2).stderr
    assert project.contents() == {"sources/precious.cpp": b"mine"}


def test_a_folder_that_was_never_expanded_is_not_a_spec(project):
    assert "name the spec itself" in project.generate(source=".", status=2).stderr


def test_an_unusable_folder_for_temporaries_is_named(project):
    assert "set TMPDIR" in project.generate(status=2, TMPDIR=project.folder / "absent").stderr


def test_a_missing_tool_exits_with_3(project):
    report = project.generate(status=3, WARPWRIGHT_PYTHON=project.folder / "absent").stderr
    assert "needs Python 3.11 or later with Jinja2" in report
    assert "absent', which does not exist" in report
    report = project.generate(status=3, CUDA_HOME=project.folder).stderr
    assert "'ptxas' from the CUDA Toolkit" in report
    project.generate("--stop-after", "expand", CUDA_HOME=project.folder)
