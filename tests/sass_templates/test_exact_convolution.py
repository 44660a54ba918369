"""By default a result depends on its own window and group alone, and has a direct sum's error."""

import json
from pathlib import Path

import pytest

SHAPES = Path(__file__).parents[2] / "benchmarks/shapes"
LAYER = "-n 2 --image 6x8 --filter 3x3 --pad 1"
PASSES = ("forward", "input_gradient", "filter_gradient")
LONG_SUMS = "-n 3 -c 24 -k 16 --image 7x8 --filter 3x3 --pad 1"


def gathers_elements(candidate):
    """Whether it is the slow last resort, conv_portable without a tile."""
    return candidate["family"] == "conv_portable" and "_s" not in candidate["variant"]


@pytest.fixture
def verify(run_command):
    def run(variant, options):
        [computes] = [x for x in PASSES if x in variant]
        dtype = "f16" if "f16" in variant else "f32"
        arguments = f"--device emulator --json --dtype {dtype} --pass {computes} {options}".split()
        arguments += ["--variant", f"conv_{variant}", "--knob-settings", "1"]
        result = run_command("verify", "conv", *arguments, WARPWRIGHT_EMULATOR_SMS=4)
        [score] = json.loads(result.stdout)["variants"]
        assert score["runs"] > 0 and score["failures"] == 0
        return score

    return run


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ("wgmma_f16_forward_128x64x64", f"{LAYER} -c 32 -k 32 --set groups=8 --knobs merge=1"),
        ("wgmma_f16_input_gradient_128x64x64", f"{LAYER} -c 8 -k 16 --stride 2"),
        (
            "wgmma_split_f16_input_gradient_64x64x64",
            f"{LAYER} -c 8 -k 48 --stride 2 --knobs split=2",
        ),
        ("narrow_f16_forward_128x64x64", f"{LAYER} -c 16 -k 16 --set beta=1,addend=in_place"),
        ("narrow_f16_input_gradient_128x64x64", f"{LAYER} -c 16 -k 16 --set constant_filter=1"),
        (
            "narrow_split_f16_filter_gradient_128x192x64",
            "-n 1 -c 16 -k 8 --image 4x7 --filter 3x3 --knobs neighbours=4",
        ),
        ("first_layer_f16_forward_128x64x64", f"{LAYER} -c 3 -k 8 --knobs outputs=4"),
        ("first_layer_f16_input_gradient_128x64x64", f"{LAYER} -c 3 -k 8 --knobs patch_w=4"),
        ("ffma_f32_input_gradient_256x32x16_*", f"{LAYER} -c 3 -k 8 --stride 2 --knobs patch=2"),
        ("portable_f16_input_gradient_64x64x32", f"{LAYER} -c 3 -k 8 --stride 2"),
    ],
)  # fmt: skip
def test_inserted_zeros_spread_neither_inf_nor_nan(verify, variant, problem):
    for seed in range(1, 4):
        for planted in ("inf", "nan"):
            verify(variant, f"{problem} --set planted={planted},seed={seed}")


@pytest.mark.parametrize("computes", PASSES)
@pytest.mark.parametrize("data", ["data=tiny", "data=huge", "planted=inf", "planted=outlier"])
def test_f32_split_meets_the_bound_of_f32_at_both_ends_of_its_range(verify, computes, data):
    for seed in (1, 2):
        verify(
            f"wgmma_split_f32_split_{computes}_64x64x64", f"{LONG_SUMS} --set {data},seed={seed}"
        )


@pytest.mark.parametrize("data", ["normal", "positive", "wide", "tiny"])
def test_f32_split_rounds_no_more_than_ffma_on_its_shortest_sum(verify, data):
    problem = f"-n 2 -c 32 -k 32 --image 7x7 --filter 2x2 --set data={data}"
    split = verify("wgmma_f32_split_forward_128x64x64", problem)
    ffma = verify("ffma_f32_forward_128x64x16_*_a16", f"{problem} --knobs split=0")
    assert 0 < split["relative_error"] <= ffma["relative_error"]


@pytest.mark.parametrize("data", ["normal", "wide"])
def test_f32_split_rounds_no_more_than_ffma_on_its_shortest_phases(verify, data):
    problem = f"-n 1 -c 16 -k 43 --image 16x16 --filter 3x3 --pad 1 --stride 2 --set data={data}"
    split = verify("wgmma_f32_split_input_gradient_128x64x64", problem)
    ffma = verify("portable_any_input_gradient_64x64x16", problem)
    assert 0 < split["relative_error"] <= ffma["relative_error"]


@pytest.mark.parametrize("layer", ["c=192,k=192,groups=4", "c=16,k=32,d=16,t=3"])
def test_strided_gradients_in_groups_or_in_3d_can_take_the_tensor_cores(run_command, layer):
    settings = f"n=8,h=56,w=56,r=3,s=3,pad=1,stride=2,pass=input_gradient,{layer}"
    result = run_command("explain", "conv", "--gpu", "h100", "--json", "--all", "--set", settings)
    [problem] = json.loads(result.stdout)["problems"]
    assert any("f32_split" in x["variant"] for x in problem["candidates"] if not x.get("reason"))
    assert not gathers_elements(problem["chosen"])


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("computes", PASSES[:2])
def test_small_groups_with_strides_and_the_whole_epilogue(verify, computes, width):
    layer = "-n 3 -c 36 -k 72 --image 3x9x8 --filter 2x3x2 --pad 1 --stride 2 --set groups=9"
    for extras in ("has_bias=1,beta=2,activation=gelu", "planted=inf,dilation_w=3"):
        verify(f"small_groups_f32_{computes}_x{width}", f"{layer},{extras}")


@pytest.mark.parametrize("planted", ["none", "inf", "nan"])
@pytest.mark.parametrize("activation", ["none", "relu", "gelu", "silu"])
def test_small_groups_activate_like_the_other_epilogues(verify, activation, planted):
    settings = f"groups=4,activation={activation},planted={planted}"
    verify("small_groups_f32_forward_x4", f"{LAYER} -c 16 -k 16 --set {settings}")


# In channels_first, the last resort may win a layer of few channels, since it needs no copies.
@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize("dtype", ["f32", "tf32", "bf16"])
def test_no_ordinary_layer_is_transformed_or_left_to_the_last_resort(run_command, dtype, layout):
    suites = ("convnets", "deepbench-conv", "modern-conv")
    options = [word for suite in suites for word in ("--shapes", SHAPES / f"{suite}.csv")]
    options += f"--gpu h100 --json --dtype {dtype} --layout {layout}".split()
    problems = json.loads(run_command("explain", "conv", *options).stdout)["problems"]
    assert problems
    for problem in problems:
        legal = {x["family"] for x in problem["candidates"] if not x.get("reason")}
        assert "conv_winograd" not in legal and legal - {"conv_portable"}, problem["problem"]
        if layout == "channels_last":
            assert not gathers_elements(problem["chosen"]), problem["problem"]
