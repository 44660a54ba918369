"""The default library's machine code for the chips that no GPU of ours has run."""

import json
import random
import struct
from pathlib import Path

import pytest

from tests.asm import tools

RECORDS = Path(__file__).parents[2] / "asm/isa/tables"
CHIPS = sorted((path.stem for path in RECORDS.glob("*.toml")), key=lambda name: int(name[3:]))
# Hopper has tests of its own. A variant always runs on the first of these that it is built for.
OTHERS = sorted((chip for chip in CHIPS if chip != "sm_90"), key=lambda name: name != "sm_89")
SAMPLE_PER_FAMILY = 2

SPILLS = """
extern "C" __global__ void spill(volatile float* x) {
  float kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = x[i];
  for (int i = 0; i < 64; ++i) x[i] = kept[63 - i];
}
"""


@pytest.fixture(scope="module")
def library(build_folder):
    return build_folder / "default_library"


@pytest.fixture(scope="module")
def variants(library):
    catalog = json.loads((library / "catalog.json").read_text())
    return [variant for variant in catalog["variants"] if not variant.get("reference")]


def home_of(variant):
    return next(chip for chip in OTHERS if chip in variant["targets"])


def sample(variants, seed):
    families = {}
    for variant in variants:
        families.setdefault(variant["family"], []).append(variant)
    dice = random.Random(seed)
    return [
        variant
        for family in families.values()
        for variant in dice.sample(family, min(len(family), SAMPLE_PER_FAMILY))
    ]


@pytest.mark.parametrize("chip", OTHERS)
def test_the_variants_pass_as_each_chip(run_command, library, variants, chip):
    built = [variant for variant in variants if chip in variant["targets"]]
    if not built:
        pytest.skip(f"WARPWRIGHT_ARCHITECTURES leaves out {chip}")
    seed = OTHERS.index(chip)
    chosen = sample(built, seed) + [variant for variant in built if home_of(variant) == chip]
    for operation in sorted({variant["operation"] for variant in chosen}):
        names = {variant["name"] for variant in chosen if variant["operation"] == operation}
        options = [word for name in sorted(names) for word in ("--variant", name)]
        options += ["--catalog", library, "--device", "emulator", "--seed", seed, "--json"]
        result = run_command(
            "verify", operation, *options, WARPWRIGHT_CHIP=chip, WARPWRIGHT_EMULATOR_SMS=4
        )
        rows = json.loads(result.stdout)["variants"]
        assert {row["variant"] for row in rows if row["runs"] > 0} == names


def test_a_variant_that_is_too_large_for_a_chip_is_no_failure(run_command, library, variants):
    large = [x["name"] for x in variants if {"sm_80", "sm_86"} & set(x["targets"]) == {"sm_80"}]
    if not any("sm_86" in variant["targets"] for variant in variants):
        pytest.skip("WARPWRIGHT_ARCHITECTURES leaves out sm_86")
    options = [word for name in [*large, "gemm_portable_any_*"] for word in ("--variant", name)]
    options += ["--catalog", library, "--device", "emulator", "--chip", "sm_86"]
    report = run_command("verify", *options).stdout
    assert report.count("more shared memory than this GPU has") == len(large) > 0


def attributes(cubin):
    """Yields the number and the payload of each record of the .nv.info sections that has one."""
    info_section, sized = 0x70000000, 4
    (table,), (count,) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<H", cubin, 60)
    for index in range(count):
        kind, at, size = struct.unpack_from("<4xI16xQQ", cubin, table + 64 * index)
        end = at + size
        while kind == info_section and at < end:
            form, number, length = struct.unpack_from("<BBH", cubin, at)
            at += 4
            if form == sized:
                yield number, cubin[at : at + length]
                at += length


def spills(path):
    """ptxas annotates each spill and reload. An array in local memory has no such note."""
    annotations, spill = 0x55, 1
    return any(
        number == annotations and (spill,) in struct.iter_unpack("<I4x", payload)
        for number, payload in attributes(path.read_bytes())
    )


def test_no_shipped_kernel_spills(library):
    cubins = sorted(library.glob("cubins/*.cubin"))
    assert cubins
    assert [path.name for path in cubins if spills(path)] == []


@pytest.mark.parametrize("chip", CHIPS)
def test_a_spill_would_be_seen(tmp_path, chip):
    source, cubin = tmp_path / "spill.cu", tmp_path / "spill.cubin"
    source.write_text(SPILLS)
    options = ["-cubin", f"-arch={chip}", "-maxrregcount=32"]
    tools.succeed(tools.tool("nvcc"), *options, source, "-o", cubin)
    assert spills(cubin)
