"""Kernels whose code depends on the chip, and variants that are for only some chips."""

import json

import pytest

ALL = '["sm_80", "sm_86", "sm_90a", "ptx"]'


@pytest.fixture
def chips(project):
    project.edit("spec.toml", '["sm_90a"]', ALL)
    return project


def reason(project, run_command, gpu):
    """Why the only variant is illegal there, if it is."""
    shape = ("-m", 8, "-n", 8, "-k", 8, "--gpu", gpu, "--catalog", project.output, "--json")
    status = 0 if gpu == "a100" else 2
    problem = json.loads(run_command("explain", "gemm", *shape, status=status).stdout)["problems"][
        0
    ]
    return [each["reason"] for each in problem["illegal"]]


def test_a_template_that_reads_the_chip_is_rendered_for_each(chips):
    chips.generate()
    assert [path.name for path in (chips.output / "sources").iterdir()] == ["fill_ptx_1.ptx"]
    chips.edit("parts.j2", "{{ value }}", "{{ chip.shared_bytes_per_block }}")
    chips.generate()
    for suffix, limit in (("", 166912), (".sm_86", 101376), (".sm_90", 232448)):
        assert f", {limit};" in (chips.output / f"sources/fill_ptx_1{suffix}.ptx").read_text()
    cubin = (chips.output / "cubins/fill_ptx_1.sm_86.cubin").read_bytes()
    assert (101376).to_bytes(4, "little") in cubin

    (whole,) = chips.catalog()["variants"]
    chips.generate("--arch", "sm_86")
    assert chips.catalog()["variants"][0]["hash"] == whole["hash"]


def test_later_targets_get_code_and_ptx_of_their_own(chips):
    chips.edit("family.py", '{"value": self.value})', '{"value": 1}, later_targets=["sm_90"])')
    chips.generate()
    (kernel,) = chips.catalog()["kernels"]
    assert kernel["images"] == ["sm_80", "sm_86", "sm_90", "compute_80", "compute_90"]
    assert set(kernel["other_sources"]) == {"sm_90", "compute_90"}
    assert ".target sm_90" in (chips.output / "sources/fill_ptx_1.sm_90.ptx").read_text()


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("steps=[step]", "steps=[step], chips=lambda c: c.capability != 86", "it is not for sm_86"),
        ("block=[32]", "block=[32], shared_bytes=120000", "it needs more shared memory"),
    ],
)
def test_code_for_sm_80_is_kept_from_an_sm_86_that_it_is_not_for(chips, run_command, old, new, why):
    chips.edit("family.py", old, new)
    chips.generate()
    assert chips.catalog()["variants"][0]["targets"] == ["sm_80", "sm_90", "compute_80"]
    assert reason(chips, run_command, "a100") == []
    assert why in reason(chips, run_command, "a10")[0]


def test_a_dependent_step_needs_code_that_waits(chips):
    chips.write("families/toy/fill.cu", "__global__ void KERNEL(int* d) { *d = 1; }\n")
    chips.edit("family.py", 'f"toy/fill.{self.language}.j2"', '"toy/fill.cu"')
    chips.edit("family.py", "block=[32]", "block=[32], dependent=1")
    assert 'later_targets=["sm_90"]' in chips.generate(status=2).stderr


def test_costs_follow_the_device_and_leave_the_hash_alone(chips, run_command):
    chips.generate()
    (before,) = chips.catalog()["variants"]
    cost = 'define("memory", 10**9 // device.bytes_per_ns) + 10**9 // device.mma_per_ns'
    chips.edit("family.py", '"all": 1', f'"all": {cost}')
    chips.generate()
    assert chips.catalog()["variants"][0]["hash"] == before["hash"]
    # The A10 and the RTX 3090 have one chip, but a GeForce card makes f32 sums at half the rate.
    for gpu, bytes_per_ns, mma_per_ns in (("a10", 537, 62484), ("rtx3090", 837, 35581)):
        shape = ("-m", 8, "-n", 8, "-k", 8, "--gpu", gpu, "--catalog", chips.output, "--json")
        (problem,) = json.loads(run_command("explain", "gemm", *shape).stdout)["problems"]
        expected = 10**6 / bytes_per_ns + 10**6 / mma_per_ns
        assert problem["candidates"][0]["predicted_us"] == pytest.approx(expected, rel=1e-4)
