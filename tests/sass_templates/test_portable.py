"""What verifying each shipped variant cannot reach in the portable families, on the emulator."""

import json

import numpy as np
import pytest

# A grid that is 3 wide stands in for the hardware's limit, which is too large to emulate.
NARROW_GRID = """\
from dataclasses import dataclass, replace

from generator.expand import ceil_div

from ..gemm_portable import family


@dataclass(frozen=True)
class NarrowGrid(family.GemmPortable):
    def variant(self):
        variant = super().variant()
        spread_c, multiply, add_pieces = variant.steps
        grid = [3, ceil_div(multiply.grid[0], 3)]
        return replace(variant, steps=[spread_c, replace(multiply, grid=grid), add_pieces])
"""
SMALL_MMA = 'family = "gemm_portable_mma"\ntile = [32, 32, 64]\nwarps = [1, 2, 2]\n'

WIDEN_FAMILY = """\
from dataclasses import dataclass

from generator.expand import *


@dataclass(frozen=True)
class Widen(Family):
    type: str

    def variant(self):
        kernel = Kernel("widen", "widen/widen.ptx.j2", "sm_80", {"type": self.type})
        step = Step(kernel=kernel, grid=[1], block=[256], arguments={"d": ptr(gemm.d)})
        return Variant(name="widen", tile=(1, 1, 1), requires=[], cost={"all": 1}, steps=[step])
"""
WIDEN_TEMPLATE = """\
{% from "common/portable_elements.ptx.j2" import widen %}
{{ kernel.header }}
{{ kernel.entry }}
{
{{ kernel.load_arguments }}
    .reg .b32 %value;
    mov.u32 %value, %tid.x;
    mad.wide.u32 %d, %value, 4, %d;
{{ widen("%value", type) }}
    st.global.b32 [%d], %value;
}
"""


@pytest.fixture
def generate(tmp_path, run_command):
    def run(table, *options):
        spec = tmp_path / "spec.toml"
        spec.write_text(f'version = 1\nfamily_folders = ["."]\n[[variants]]\n{table}\n')
        arguments = [spec, "-o", tmp_path / "out", "--arch", "sm_90", "--json", *options]
        return json.loads(run_command("generate", *arguments).stdout)

    return run


@pytest.fixture
def verify(tmp_path, run_command):
    def run(options):
        arguments = ["--device", "emulator", "--catalog", tmp_path / "out", *options.split()]
        assert ", 0 failed" in run_command("verify", "gemm", *arguments).stdout

    return run


def test_blocks_continue_on_further_rows_of_the_grid(tmp_path, generate, verify):
    (tmp_path / "narrow_grid").mkdir()
    (tmp_path / "narrow_grid/family.py").write_text(NARROW_GRID)
    generate('family = "narrow_grid"')
    verify("--dtype f32 -m 65 -n 72 -k 20 --batch 2 --set beta=1")


# With 4 SMs a wave has 8 blocks. So of 10 or 11 tiles 8 are whole, and the others are shared.
@pytest.mark.parametrize("split", [1, 2])
@pytest.mark.parametrize(
    "problem",
    [
        "-m 40 -n 136 -k 840 --op nn --set beta=2,c=in_place,bias_axis=per_row,activation=gelu",
        "-m 33 -n 30 -k 200 --op tt --batch 5 --set sum_batch=1,planted=nan",
        "-m 7 -n 9 -k 1001 --op tn --batch 11 --set type_d=f32,device_scalars=1",
    ],
)
def test_pieces_of_shared_tiles_add_up(generate, verify, monkeypatch, split, problem):
    monkeypatch.setenv("WARPWRIGHT_EMULATOR_SMS", "4")
    generate(SMALL_MMA + 'type = "f16"')
    verify(f"--dtype f16 {problem} --knobs split={split} --all --knob-settings 2")


@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_bytes_in_any_layout_are_repacked_or_gathered(generate, verify, layout):
    generate(SMALL_MMA.replace("64", "128") + 'type = "i8"')
    verify(f"--dtype i8 -m 35 -n 48 -k 150 --batch 2 --op {layout} --all --knob-settings 2")


@pytest.mark.parametrize("settings", ["data=wide", "data=huge", "planted=inf", "planted=nan"])
def test_f32_split_keeps_the_range_of_f32(generate, verify, settings):
    generate(SMALL_MMA.replace("64", "32") + 'type = "f32_split"')
    verify(f"--dtype f32_split -m 20 -n 24 -k 100 --op nn --set {settings}")


def test_tiles_that_the_default_library_leaves_out(generate, verify):
    generate('family = "gemm_portable"\ntile = [[64, 128, 8], [128, 128, 8]]')
    verify("")
    generate(
        'family = "gemm_portable_mma"\neach = ['
        '{type = "bf16", layout = "tn", tile = [64, 128, 32], stages = 2},'
        '{type = "tf32", layout = "tt", tile = [128, 64, 32], stages = 3},'
        '{type = "i8", layout = "nt", tile = [64, 64, 128], stages = 5}]'
    )
    verify("")


@pytest.mark.parametrize(
    "settings",
    [
        "alpha=3,beta=-2,bias_axis=per_row,activation=relu",
        "type_d=f16,activation=gelu,scale_mode_a=per_row,scale_mode_b=per_tensor",
    ],
)
def test_integer_sums_take_both_epilogues(generate, verify, settings):
    generate('family = "gemm_portable_mma"\ntype = "i8"\nlayout = "nt"\ntile = [64, 64, 64]')
    verify(f"--dtype i8 -m 40 -n 70 -k 90 --op tn --set {settings}")


def test_illegal_combinations_are_left_out_with_reasons(generate):
    summary = generate(
        'family = "gemm_portable_mma"\ntype = "i8"\nlayout = "nt"\ntile = [64, 64, 64]\neach = ['
        '{}, {layout = "nn"}, {tile = [48, 64, 64]}, {tile = [64, 64, 32]}, {stages = 1}]',
        *("--stop-after", "expand"),
    )
    assert summary["variants"] == 1
    causes = ["only the layout nt", "a multiple of 64", "256 or 512 bytes", "at least 2 stages"]
    for cause, reason in zip(causes, summary["left_out"], strict=True):
        assert cause in reason


def e4m3_values():
    code = np.arange(256)
    exponent, mantissa = code >> 3 & 15, code & 7
    magnitude = np.ldexp(mantissa / 8 + (exponent > 0), np.maximum(exponent, 1) - 7)
    return np.where(code & 127 == 127, np.nan, np.where(code > 127, -magnitude, magnitude))


@pytest.mark.parametrize(
    ("type_name", "expected"),
    [("e4m3", e4m3_values()), ("e5m2", (np.arange(256, dtype=np.uint16) << 8).view(np.float16))],
)
def test_every_8_bit_float_is_widened_exactly(tmp_path, generate, run_command, type_name, expected):
    (tmp_path / "widen").mkdir()
    (tmp_path / "widen/family.py").write_text(WIDEN_FAMILY)
    (tmp_path / "widen/widen.ptx.j2").write_text(WIDEN_TEMPLATE)
    generate(f'family = "widen"\ntype = "{type_name}"')
    fatbin, result = tmp_path / "out/fatbins/widen.fatbin", tmp_path / "result.npy"
    run_command("run", fatbin, f"256xf32:{result}", "--block", 256, "--device", "emulator")
    np.testing.assert_array_equal(np.load(result), expected)
