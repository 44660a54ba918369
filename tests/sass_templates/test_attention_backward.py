"""Hopper's backward pass of attention, where its blocks depend on each other."""

import json

import pytest

LONG = "batch=1,heads=4,kv_heads=1,q_len=2,kv_len=390"


@pytest.fixture
def verify(run_command):
    def run(depth, problem, knobs="parts=1", sms=3, seed=1):
        arguments = ["--device", "emulator", "--json", "--dtype", "f16", "--pass", "backward"]
        arguments += ["--variant", f"attention_hopper_backward_f16_{depth}_*", "--knobs", knobs]
        arguments += ["--set", problem, "--knob-settings", 1]
        variables = {"WARPWRIGHT_EMULATOR_SMS": sms, "WARPWRIGHT_EMULATOR_SEED": seed}
        result = run_command("verify", "attention", *arguments, **variables)
        [score] = json.loads(result.stdout)["variants"]
        assert score["runs"] > 0 and score["failures"] == 0

    return run


@pytest.mark.parametrize("sms", [1, 2, 7])
@pytest.mark.parametrize("depth", [32, 64, 96, 128])
def test_key_tiles_take_turns_however_many_blocks_are_resident(verify, depth, sms):
    verify(depth, f"{LONG},head_dim=8", sms=sms, seed=sms)


def test_the_last_bundle_may_be_smaller(verify):
    verify(64, "batch=11,heads=1,q_len=2,kv_len=130,head_dim=8", "parts=1,bundle=8")


@pytest.mark.parametrize("depth", [128, 256])
@pytest.mark.parametrize(
    "problem",
    [
        pytest.param("q_len=200,kv_len=70,causal=bottom_right", id="queries without keys"),
        pytest.param("q_len=70,kv_len=300,causal=top_left", id="keys without queries"),
        pytest.param("q_len=270,kv_len=270,window_left=9,window_right=3", id="window"),
    ],
)
def test_tiles_that_a_mask_leaves_out(verify, depth, problem):
    verify(depth, f"batch=1,heads=1,head_dim=8,{problem}")


@pytest.mark.parametrize("depth", [64, 192])
@pytest.mark.parametrize("parts", [2, 6])
def test_blocks_share_a_key_tile_by_heads_and_by_queries(verify, depth, parts):
    problem = "batch=1,heads=3,kv_heads=1,q_len=70,kv_len=20,head_dim=8,causal=top_left"
    verify(depth, problem, f"parts={parts}")


@pytest.mark.parametrize("depth", [64, 256])
@pytest.mark.parametrize("planted", ["inf", "nan"])
@pytest.mark.parametrize("seed", range(3))
def test_hidden_pairs_spread_neither_inf_nor_nan(verify, depth, planted, seed):
    problem = "batch=1,heads=2,kv_heads=1,q_len=70,head_dim=8,window_left=5,causal=top_left"
    verify(depth, f"{problem},planted={planted},seed={seed}")
