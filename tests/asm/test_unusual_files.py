"""Cubins that this toolkit does not write, and outputs that would destroy an input."""

import re

import pytest

from tests.asm import tools

SOURCE = tools.ROOT / "docs/tutorial/scale.sass"
OLD_HEADER = "os_abi=0x33 abi_version=7 version=0x80 flags=0x5a0d5a"  # As CUDA 12.8 writes it.


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"\.segment .*", ""),
        (r'(\.symbol \d+) "\.[^"]*"', r'\1 ""'),
        (r"os_abi=.* flags=\w+", OLD_HEADER),
    ],
    ids=["no_program_headers", "nameless_symbols", "abi_7"],
)
def test_unusual_cubins_round_trip_and_run(run_command, tmp_path, pattern, replacement):
    usual = tools.assemble(SOURCE.read_text())
    image = tools.assemble(re.sub(pattern, replacement, tools.disassemble(usual)))
    assert image != usual
    assert tools.assemble(tools.disassemble(image)) == image
    cubin = tmp_path / "scale.cubin"
    cubin.write_bytes(image)
    report = run_command("run", cubin, "null", 0.5, 0, "--block", 32, "--device", "emulator")
    assert "ran scale" in report.stdout


def test_an_input_is_never_its_own_output(run_command, tmp_path):
    text = SOURCE.read_text()
    (tmp_path / "link").symlink_to("in")
    for verb, content in (("asm", text.encode()), ("disasm", tools.assemble(text))):
        (tmp_path / "in").write_bytes(content)
        result = run_command(verb, tmp_path / "in", "-o", tmp_path / "link", status=2)
        assert "this is the input too" in result.stderr
        assert (tmp_path / "in").read_bytes() == content


def test_fatbins_are_found_among_a_library_s_data(run_command, build_folder):
    listing = run_command("disasm", build_folder / "lib/libwarpwright.so", "--list").stdout
    assert "gemm_portable_f32_64x64x16" in listing
    empty = build_folder / "lib/libwarpwright_core.so"
    assert "it holds no cubin" in run_command("disasm", empty, "--list", status=2).stderr
