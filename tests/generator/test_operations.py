"""Operations of a user's own, starting from the folder that `warpwright new` writes."""

import re
from pathlib import Path

import pytest

from generator.expand.constants import ELEMENT_TYPES, MODES

EXPAND = ("--stop-after", "expand")
LAST_LINE = "    work = 2 * rows * columns"


@pytest.fixture
def shift(project, run_command):
    (project.folder / "spec.toml").unlink()
    run_command("new", "operation", "shift", "-o", project.folder)
    for path in (project.folder / "shift").rglob("*.*"):
        project.write(str(path.relative_to(project.folder)), path.read_text())
    project.edit("spec.toml", '["sm_80", "sm_90a", "ptx"]', '["sm_90a"]')
    project.edit("spec.toml", '["f32", "f16", "bf16"]', '"f16"')
    return project


def test_a_new_operation_verifies_until_its_kernel_is_wrong(shift, run_command):
    verify = ("verify", "shift", "--catalog", shift.output, "--all", "--device", "emulator")
    shift.generate()
    assert re.search(r"\b0 failed", run_command(*verify).stdout)
    shift.edit("kernel.cu", "x += blockIdx.x * x_stride", "x += blockIdx.x * columns")
    shift.generate()
    run_command(*verify, status=1)


def test_a_reference_that_reads_out_of_bounds_is_placed(shift, run_command):
    shift.edit("reference.cu", "p.x(row, column)", "p.x(row, column + 1)")
    shift.generate()
    problem = ("--set", "type=f16,rows=1,columns=5", "--device", "emulator")
    report = run_command("verify", "shift", "--catalog", shift.output, *problem, status=2).stderr
    cause = "the reference reads x(0, 5), but its extents are [1, 5]"
    assert f"shift/reference.cu:5: error: {cause}" in report


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["operation", "Rms-Norm"], "'Rms-Norm' cannot name an operation"),
        (["operation", "pool"], "uses the name 'pool' itself"),
        (["family", "shift"], "must be 'operation'"),
        (["operation", "taken"], "taken/reference.cu' exists already"),
    ],
)
def test_new_refuses_before_it_writes(project, run_command, words, expected):
    project.write("taken/reference.cu", "mine")
    before = sorted(project.folder.rglob("*"))
    assert expected in run_command("new", *words, "-o", project.folder, status=2).stderr
    assert sorted(project.folder.rglob("*")) == before


def test_a_second_operation_joins_the_spec_that_is_there(shift, run_command):
    spec = (shift.folder / "spec.toml").read_text()
    advice = run_command("new", "operation", "second", "-o", shift.folder).stdout
    assert (shift.folder / "spec.toml").read_text() == spec
    shift.write("spec.toml", spec + advice.split("\n\n")[2])
    shift.generate("--stop-after", "expand")
    assert {"shift_simple_f16", "second_simple_f32"} <= set(shift.names())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[op.rows]", "[op.rows / 2]", "divide with // or ceil_div()"),
        ("[op.rows]", "[2 / op.rows]", "divide with // or ceil_div()"),
        ("[op.rows]", "op.rows", "is a list of sizes: write [rows]"),
        (', f"it is for {self.type}")', ")", "takes pairs: (test, reason)"),
    ],
)
def test_a_slip_in_a_family_is_named(shift, old, new, expected):
    shift.edit("simple/family.py", old, new)
    assert expected in shift.generate(status=2).stderr


def test_a_library_for_another_chip_says_how_to_verify_it(shift, run_command):
    shift.generate("--arch", "sm_80")
    verify = ("verify", "--catalog", shift.output, "--device", "emulator")
    assert "--chip sm_80" in run_command(*verify, status=2).stderr
    run_command(*verify, "--chip", "sm_80")


def test_the_catalog_holds_the_declaration_and_the_reference(shift):
    extra = """
    groups = extent(1, most=8, trials=[1, 2])
    width = derived(columns // groups)
    order = mode("rising", "falling", default="rising")
    ends = reads("i32", [groups], fill=offsets(rows), when=order == "falling", optional=True)
    cube = reads("f32", [groups, rows, width])
    rules = [(columns % groups == 0, "{groups} groups leave {columns % groups} over")]
"""
    shift.edit("operation.py", "Operation, element_type, extents, reads, scalar, writes", "*")
    shift.edit("operation.py", LAST_LINE, extra + LAST_LINE)
    shift.generate("--stop-after", "compile")
    [operation] = shift.catalog()["operations"]
    fields = {field.pop("name"): field for field in operation["fields"]}
    tensors = {tensor.pop("name"): tensor for tensor in operation["tensors"]}

    assert (operation["name"], operation["work"]) == ("shift", "2 * rows * columns")
    assert fields["width"] == {"role": "derived", "value": "columns / groups"}
    assert fields["cube_stride_0"] == {"role": "stride", "default": "cube_stride_1 * rows"}
    assert tensors["cube"]["strides"] == ["cube_stride_0", "cube_stride_1", 1]
    assert tensors["ends"]["when"] == "has_ends && order == falling"
    assert tensors["ends"]["fill"] == {"kind": "offsets", "bound": "rows"}
    assert tensors["y"]["may_be"] == ["x"]
    assert operation["rules"] == [
        {
            "test": "columns % groups == 0",
            "message": "{} groups leave {} over",
            "values": ["groups", "columns % groups"],
        }
    ]
    variant, reference = shift.catalog()["variants"]
    assert (reference["name"], reference["reference"]) == ("shift_reference", True)
    # The kernel is told of neither, so it would compute something else.
    tests = [requirement["test"] for requirement in variant["requires"]]
    assert {"!has_ends", "cube_stride_1 == width"} < set(tests)
    assert not any("x_stride_0" in test for test in tests)


MISTAKES = [
    ("operation.py", '"bf16")', '"bf61")', ["shift/operation.py:8: error:", "mean 'bf16'"]),
    ("operation.py", "rows, columns = ", "rows = columns = ", [".py:7:", "each of these 2"]),
    ("operation.py", "[columns])", '["column"])', [".py:13:", "mean 'columns'"]),
    ("operation.py", "[columns])", "columns)", [".py:13:", "must be a list"]),
    ("operation.py", "[columns])", "[scale])", [".py:13:", "only when a plan runs"]),
    ("operation.py", "[columns])", "extents(1))", [".py:13:", "a name of its own"]),
    ("operation.py", "reads(type, [columns", "reads(rows, [columns", [".py:13:", "element_type"]),
    ("operation.py", "bias = ", "x = ", [".py:13:", "already has something called 'x'"]),
    ("operation.py", "bias = ", "sm_count = ", [".py:13:", "'sm_count' is reserved"]),
    ("operation.py", "may_be=[x]", "may_be=x", [".py:14:", "list of tensors"]),
    ("operation.py", "may_be=[x]", "may_be=[bias]", [".py:14:", "'bias', whose rank is 1"]),
    ("operation.py", "writes(type", 'writes("i32"', [".py:14:", "f16 or bf16, but", "is i32"]),
    ("operation.py", "y = writes", "# ", ["operation.py:6:", "Shift has no output"]),
    ("operation.py", LAST_LINE, "    rules = [rows > 1]", [".py:16:", "a test and a message"]),
    ("operation.py", LAST_LINE, '    rules = [(rows > 1, "{row}")]', [".py:16:", "'row'"]),
    ("reference.cu", "Expected y(", "Expected z(", ["shift/reference.cu:1:", "the output 'y'"]),
    ("reference.cu", "Index row, ", "", ["shift/reference.cu:4:", "takes 1 indices"]),
    ("reference.cu", "p.bias(column)", "p.bias(row, column)", ["shift/reference.cu:6: error:"]),
    ("simple/family.py", '{"columns": 128}', '{"width": 128}', ["family.py:15:", "width = 128"]),
    ("simple/family.py", "op.type == self.type", "1", ["must say which 'type' it takes"]),
    ("simple/family.py", "name=name,", 'name=name, operation="shfit",', ["mean 'shift'"]),
]


@pytest.mark.parametrize(("file", "old", "new", "expected"), MISTAKES)
def test_a_mistake_in_an_operation_is_placed(shift, file, old, new, expected):
    shift.edit(file, old, new)
    report = shift.generate("--stop-after", "compile", status=2).stderr
    assert [part for part in expected if part not in report] == [], report
    assert not shift.output.exists()


def test_the_types_and_modes_are_the_runtimes():
    table = (Path(__file__).parents[2] / "lib/types.hpp").read_text()
    rows = enumerate(re.findall(r'\{"(\w+)", (\d+)', table))
    theirs = {name: (code, int(bits)) for code, (name, bits) in rows}
    assert {name: (each.code, each.bits) for name, each in ELEMENT_TYPES.items()} == {
        name: row for name, row in theirs.items() if name not in ("default", "tf32", "f32_split")
    }
    for mode, names in MODES.items():
        listed = re.search(rf"{mode}_names\[\] = \{{(.*?)\}}", table, re.DOTALL)[1]
        assert tuple(re.findall(r"\w+", listed)) == names
