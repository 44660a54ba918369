"""Each path through the kernels for packed weights, against the reference, on the emulator."""

import json

import pytest

FAMILIES = ["mma_{}_16", "hopper_{}_64"]


@pytest.fixture
def verify(run_command):
    def run(operation, variant, problem, knobs=None, **variables):
        arguments = ["--device", "emulator", "--json", "--variant", variant, "--set", problem]
        arguments += ["--knobs", knobs] if knobs else ["--knob-settings", 1]
        arguments += ["--pass", "forward"] if operation == "experts" else []
        result = run_command(
            "verify", operation, *arguments, WARPWRIGHT_EMULATOR_SMS=4, **variables
        )
        scores = json.loads(result.stdout)["variants"]
        assert scores and all(score["runs"] > 0 and score["failures"] == 0 for score in scores)

    return run


def product(family, weights="int4", type="bf16"):
    return "*_packed_" + family.format(f"{weights}_{type}"), f"type={type},weights={weights}"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("type", ["f16", "bf16"])
@pytest.mark.parametrize("weights", ["int4", "int8", "mxfp4"])
def test_every_format_where_nothing_is_a_multiple_of_its_tile(verify, family, weights, type):
    variant, fields = product(family, weights, type)
    verify("linear", variant, f"{fields},m=3,n=21,k=200")


@pytest.mark.parametrize("family", [*FAMILIES, "mma_{}_8", "mma_{}_64", "hopper_{}_256_cut"])
@pytest.mark.parametrize(
    "options",
    [
        "group=96,gate=concatenated,activation=silu,has_bias=1,planted=nan",
        "group=64,reordered=1,has_residual=1,align_y=2,planted=inf",
    ],
)
def test_groups_order_and_epilogues(verify, family, options):
    variant, fields = product(family)
    verify("linear", variant, f"{fields},m=18,n=9,k=139,{options}")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("reordered", [0, 1])
def test_experts_gather_their_rows(verify, family, reordered):
    variant, fields = product(family)
    problem = "experts=5,rows=40,n=8,k=136,has_gather=1,tokens=9,has_bias=1,gate=interleaved"
    verify("experts", variant, f"{fields},{problem},reordered={reordered}")


@pytest.mark.parametrize(
    ("family", "knobs"),
    [
        ("mma_{}_16", "team_warps=1,warps=4,split=1"),
        ("mma_{}_16", "team_warps=4,warps=4,split=4"),
        ("mma_{}_32", "team_warps=2,warps=8,split=2"),
        ("hopper_{}_128", "parts=2"),
    ],
)
def test_long_sums_wrap_their_stages_and_add_their_parts(verify, family, knobs):
    variant, fields = product(family)
    verify("linear", variant, f"{fields},m=9,n=5,k=1288,has_bias=1", knobs)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_cluster_adds_its_parts_in_any_order_of_its_blocks(verify, seed):
    """The last block has a team with no steps, and the last tile of rows has a smaller inbox."""
    variant, fields = product("mma_{}_16")
    knobs = "team_warps=2,warps=8,split=4"
    verify("linear", variant, f"{fields},m=19,n=1,k=1288", knobs, WARPWRIGHT_EMULATOR_SEED=seed)


@pytest.mark.parametrize(
    "source",
    [
        "source=plain,weights=int8,asymmetric=1,gate=concatenated",
        "source=gptq,weights=int4,has_zeros=1,has_g_idx=1,experts=2",
        "source=mx_blocks,weights=mxfp4,gate=interleaved",
    ],
)
def test_the_packer_writes_every_word(verify, source):
    verify("pack_weights", "*", f"type=bf16,weight_rows=6,k=70,group=32,{source}")
