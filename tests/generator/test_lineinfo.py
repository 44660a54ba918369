"""`generate --lineinfo` lets the emulator name the lines of a template, and changes no code."""

import re


def report_of(project, run_command):
    """The toy kernel stores two words, and gets room for one."""
    cubin = project.output / "cubins/fill_ptx_1.sm_90.cubin"
    launch = ("1xi32", "--block", 1, "--device", "emulator")
    return run_command("run", cubin, *launch, status=1).stderr


def instructions_of(project, run_command):
    listing = run_command("disasm", project.output / "cubins/fill_ptx_1.sm_90.cubin").stdout
    # A label's name holds its section's number, and the line tables are sections too.
    return re.findall(r"\} +(.*);", re.sub(r"\.L\d+_", ".L", listing))


def test_a_report_names_the_macro_s_line(project, run_command):
    project.generate()
    assert "parts.j2" not in report_of(project, run_command)
    catalog, instructions = project.catalog(), instructions_of(project, run_command)

    project.generate("--lineinfo")
    assert "(toy/parts.j2:5)" in report_of(project, run_command)
    assert project.catalog() == catalog
    assert instructions_of(project, run_command) == instructions != []


def test_a_statement_may_span_lines_and_errors_keep_their_places(project):
    project.edit("parts.j2", "st.global.u32 [", "st.global.u32\n[")
    project.edit("parts.j2", "{{ value }}", "\nWARP_SZ")
    project.generate("--lineinfo")
    project.edit("fill.ptx.j2", "ret;", "retire;")
    assert "toy/fill.ptx.j2:7: error:" in project.generate("--lineinfo", status=2).stderr
