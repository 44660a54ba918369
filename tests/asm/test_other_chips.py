"""Kernels with named registers for sm_80, sm_86 and sm_89, which no GPU has run."""

import re

import numpy as np
import pytest

from tests.asm import tools

CHIPS = ["sm_80", "sm_86", "sm_89"]
VARIANT = "gemm_ffma_f32_nt_128x64x16_8x8x1_s3_a16_portable"

MIRROR = """
.kernel mirror
.param x: ptr
.shared row: 128
.reg thread, place, value, address[2]
.ureg memory[2]
    S2R thread, SR_TID.X ;
    ULDC.64 memory, global_descriptor ;
    MOV place, 4 ;
    IMAD.WIDE.U32 address, thread, place, x ;
    LDG.E value, desc[memory][address.64] ;
    STS [thread.X4 + row], value ;
    BAR.SYNC.DEFER_BLOCKING 0 ;
    IADD3 place, -thread, block_dim[0], RZ ;
    LDS value, [place.X4 + row - 4] ;
    STG.E desc[memory][address.64], value ;
    EXIT ;
"""
MIRROR_IN_CUDA = """
extern "C" __global__ void mirror(int* x) {
  __shared__ alignas(16) int row[32];
  row[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = row[blockDim.x - 1 - threadIdx.x];
}
"""


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_runs(run_command, tmp_path, chip):
    cubin, numbers = tmp_path / "mirror.cubin", tmp_path / "numbers.npy"
    cubin.write_bytes(tools.assemble(f".target {chip}{MIRROR}"))
    np.save(numbers, np.arange(32, dtype=np.int32))
    run_command("run", cubin, f"{numbers}:{numbers}", "--block", 32, "--device", "emulator")
    assert np.load(numbers).tolist() == list(range(31, -1, -1))
    assert "LDS R" in tools.read_with(cubin.read_bytes(), tools.tool("nvdisasm"))


@pytest.mark.parametrize("chip", CHIPS)
def test_the_cubin_is_laid_out_as_ptxas_does_it(tmp_path, chip):
    def outline(cubin):
        """The headers and the records, without what depends on the code or on a numbering."""
        listing = tools.disassemble(cubin)
        lines = re.findall(r"^ *(\.(?:cubin|segment|section|info) .*)", listing, re.M)
        varying = r"(?<=section) \d+|(link|first|last|info)=\w+|(?<=words) 0x\w+|(?<=REGCOUNT).*"
        kept = [re.sub(varying, "", line) for line in lines if "debug" not in line]
        return sorted(kept), [line for line in kept if line.startswith((".segment", ".section"))]

    source, theirs = tmp_path / "mirror.cu", tmp_path / "mirror.cubin"
    source.write_text(MIRROR_IN_CUDA)
    tools.succeed(tools.tool("nvcc"), f"-arch={chip}", "-cubin", source, "-o", theirs)
    assert outline(tools.assemble(f".target {chip}{MIRROR}")) == outline(theirs.read_bytes())


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (".target sm_86\n.kernel k\n.cluster 2\nEXIT", "sm_86 has no clusters"),
        (".target sm_80\n.kernel k\nACQBULK\nEXIT", "ACQBULK"),
        (".target sm_120\n.kernel k\nEXIT", "the targets are sm_80, sm_86, sm_89, sm_90, sm_90a"),
    ],
)
def test_what_a_chip_lacks_is_refused(source, reason):
    with pytest.raises(tools.Refused, match=reason):
        tools.assemble(source)


@pytest.fixture(scope="module")
def library(run_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    spec = tools.ROOT / "sass_templates/default.toml"
    run_command("generate", spec, "-o", folder, "--arch", ",".join(CHIPS), "--only", VARIANT)
    return folder


@pytest.mark.parametrize("chip", CHIPS)
def test_the_fp32_family_is_right(run_command, library, chip):
    options = ("--device", "emulator", "--chip", chip, "--catalog", library)
    shape = ("gemm", "--m", 132, "--n", 68, "--k", 72, "--op", "nt", "--dtype", "f32")
    run_command(
        "verify",
        *shape,
        *options,
        "--set",
        "beta=1,activation=gelu",
        "--variant",
        VARIANT,
        "--knob-settings",
        4,
    )


def test_sass_is_chosen_only_once_tune_has_verified_it(run_command, tmp_path):
    """This variant does not ask for that; the generator does, since it has a SASS kernel."""
    family = tmp_path / "families/eager/family.py"
    family.parent.mkdir(parents=True)
    family.write_text(
        "from dataclasses import dataclass, replace\n"
        "from ..products.ffma.product import FfmaProduct\n"
        "@dataclass(frozen=True)\n"
        "class Eager(FfmaProduct):\n"
        "    def variant(self):\n"
        "        return replace(super().variant(), name='eager', only_if_tuned=False)\n"
    )
    spec = tmp_path / "spec.toml"
    spec.write_text(
        'version = 1\nname = "eager"\nfamily_folders = ["families"]\n'
        'architectures = ["sm_86", "sm_90"]\n'
        '[[variants]]\nfamily = "eager"\nlayout = "nn"\ntile = [64, 64, 8]\nportable = true\n'
    )
    run_command("generate", spec, "-o", tmp_path / "library")
    problem = ("gemm", "--m", 64, "--n", 64, "--k", 16, "--dtype", "f32", "--device", "emulator")
    problem += ("--catalog", tmp_path / "library")
    tuning = tmp_path / "tuning.json"

    assert "eager" in run_command("bench", *problem).stdout
    refusal = run_command("bench", *problem, "--chip", "sm_86", status=2).stderr
    assert "must first be verified on this GPU" in refusal
    run_command("tune", *problem, "--chip", "sm_86", "-o", tuning)
    assert "eager" in run_command("bench", *problem, "--chip", "sm_86", "--tuning", tuning).stdout
