"""Each path through the kernels on mma.sync, against the reference, on the emulator."""

import json

import pytest

CACHE = "batch=2,heads=3,kv_heads=1,q_len=2,kv_len=600,causal=bottom_right"
SMALL = "batch=2,heads=2,kv_heads=1,q_len=70,kv_len=75,head_dim=24"
OPTIONS = [
    "causal=bottom_right,window_left=40,has_sinks=1",
    "has_mask=1,mask_heads=1,has_softcap=1,softcap=1.5",
    "has_mask=1,mask_type=f32,mask_columns=1,scale=-0.2",
    "has_q_offsets=1,has_kv_offsets=1,causal=top_left,has_sinks=1",
    "has_kv_lengths=1,align_k=2,q_stride_2=25",
]


@pytest.fixture
def verify(run_command):
    def run(variant, problem, *options):
        computes = "backward" if "backward" in variant else "forward"
        dtype = "bf16" if "bf16" in variant else "f16"
        arguments = f"--device emulator --json --dtype {dtype} --pass {computes}".split()
        arguments += ["--variant", f"attention_{variant}", "--set", problem, *options]
        result = run_command("verify", "attention", *arguments, WARPWRIGHT_EMULATOR_SMS=4)
        scores = json.loads(result.stdout)["variants"]
        assert scores and all(score["runs"] > 0 and score["failures"] == 0 for score in scores)

    return run


@pytest.mark.parametrize("variant", ["mma_f16_*x64_*", "mma_backward_f16_*x64"])
@pytest.mark.parametrize("options", OPTIONS)
def test_every_option_keeps_nan_to_the_rows_that_see_it(verify, variant, options):
    verify(variant, f"{SMALL},{options},planted=nan", "--knob-settings", 1)


@pytest.mark.parametrize(
    ("variant", "knobs"),
    [
        ("mma_bf16_*x64_*", "parts=8"),
        ("decode_bf16_*x64_w?_s?", "parts=4"),
        ("decode_bf16_*x64_*_hopper", "parts=4,in_cluster=0"),
        ("decode_bf16_*x64_*_hopper", "parts=4,in_cluster=1"),
    ],
)
@pytest.mark.parametrize("cache", ["has_sinks=1", "has_page_table=1,page_size=5,pages=20"])
def test_parts_merge_also_where_some_have_no_keys(verify, variant, knobs, cache):
    verify(variant, f"{CACHE},head_dim=40,has_kv_lengths=1,has_lse=1,{cache}", "--knobs", knobs)


def test_a_group_may_have_more_heads_than_a_tile_has_rows(verify):
    problem = "batch=1,heads=38,kv_heads=2,q_len=2,kv_len=20,head_dim=8,has_mask=1"
    verify("decode_f16_*x64_*", problem, "--all")


@pytest.mark.parametrize("family", ["mma_bf16", "decode_bf16", "mma_backward_bf16"])
@pytest.mark.parametrize(("head_dim", "depth"), [(72, 128), (256, 256)])
def test_wide_heads(verify, family, head_dim, depth):
    problem = f"batch=1,heads=1,q_len=15,kv_len=140,head_dim={head_dim},causal=bottom_right"
    verify(f"{family}_*x{depth}*", problem, "--all")
