"""What one ragged case for each variant does not reach in conv_portable and conv_patches."""

import json

import pytest

PASSES = ("forward", "input_gradient", "filter_gradient")
FAMILIES = ("conv_portable", "conv_patches", "conv_few_channels")
LAYER = "-n 2 --image 6x7 --filter 3x3 --pad 1"
PACKETS, ELEMENTS = "portable_f16_*_128x32x32_s4", "portable_f16_*_64x64x32"


@pytest.fixture
def expect_right(run_command):
    def run(variant, options, dtype="f16"):
        arguments = f"--device emulator --dtype {dtype} --variant conv_{variant} {options}".split()
        result = run_command("verify", "conv", *arguments, WARPWRIGHT_EMULATOR_SMS=2)
        assert ", 0 failed" in result.stdout and " 0 runs" not in result.stdout

    return run


@pytest.fixture
def chosen(run_command):
    """The cheapest candidate of each pass, without the families that need Hopper."""

    def run(options):
        arguments = ["--gpu", "h100", "--json", "--all", "--dtype", "f16", *options.split()]
        problems = json.loads(run_command("explain", "conv", *arguments).stdout)["problems"]
        legal = (
            [x for x in problem["candidates"] if x["family"] in FAMILIES and not x.get("reason")]
            for problem in problems
        )
        return [min(candidates, key=lambda x: x["predicted_us"]) for candidates in legal]

    return run


@pytest.mark.parametrize("variant", [PACKETS, ELEMENTS])
@pytest.mark.parametrize(
    "window",
    [
        # Phases of three taps and of two.
        "--image 5x9 --filter 2x5 --pad 3 --stride 2",
        # The stride and the dilation share a factor, so every other phase meets no tap.
        "--image 23 --filter 5 --pad 5 --stride 4 --set dilation_w=6",
        # They share none, so the phases start at the taps in another order.
        "--image 14 --filter 4 --pad 2 --stride 3 --set dilation_w=2",
        # A stride beyond the filter, and one beyond the image.
        "--image 2x7 --filter 2x2 --pad 1 --stride 3",
        "--image 4x3x3 --filter 3x1x2 --set pad_d=1,stride_d=2,stride_w=2",
    ],
)
def test_each_phase_takes_its_own_taps(expect_right, variant, window):
    expect_right(variant, f"-n 2 -c 8 -k 8 {window} --pass input_gradient --set data=integers")


@pytest.mark.parametrize("split", [1, 2])
@pytest.mark.parametrize("computes", PASSES)
def test_pieces_are_added_before_the_epilogue(expect_right, computes, split):
    # There are fewer tiles than two SMs hold blocks, and each has enough steps to be shared.
    problem = "-n 2 -c 24 -k 32 --image 9x9 --filter 5x3 --pad 1 --set stride_w=2,alpha=2,beta=1"
    if computes == "filter_gradient":
        problem += " --batch 12"
    extras = "" if computes == "filter_gradient" else "--set has_bias=1,activation=relu"
    expect_right(PACKETS, f"{problem} {extras} --pass {computes} --knobs split={split}")


@pytest.mark.parametrize("layout", ["channels_first", "batch_last"])
@pytest.mark.parametrize("variant", [PACKETS, ELEMENTS])
def test_other_layouts_with_odd_channels_in_groups(expect_right, variant, layout):
    expect_right(variant, f"{LAYER} -c 6 -k 10 --layout {layout} --set groups=2,type_result=f32")


@pytest.mark.parametrize("planted", ["inf", "nan"])
def test_merged_groups_keep_their_values_apart(expect_right, planted):
    settings = f"groups=4,stride_h=2,planted={planted}"
    expect_right(PACKETS, f"{LAYER} -c 16 -k 16 --set {settings} --knobs merge=1")


@pytest.mark.parametrize("planted", ["inf", "nan"])
def test_patches_keep_their_pixels_apart(expect_right, planted):
    problem = f"{LAYER} -c 3 -k 8 --stride 2 --pass input_gradient --set planted={planted}"
    expect_right("patches_f16_*_128x32x32_s4", f"{problem} --knobs patch_w=2,patch_h=1")


@pytest.mark.parametrize(
    "problem",
    [
        "-n 32 -c 128 -k 128 --image 56x56 --filter 3x3 --pad 1 --stride 2",
        "-n 32 -c 100 -k 250 --image 28x28 --filter 3x3 --pad 1 --layout channels_first",
        "-n 1 -c 32 -k 32 --image 256x256x256 --filter 3x3x3 --pad 1",
    ],
)
def test_ordinary_layers_are_copied_in_packets(chosen, problem):
    assert all("_s" in x["variant"] for x in chosen(problem))


@pytest.mark.parametrize(
    "problem",
    [
        "-n 32 -c 64 -k 64 --image 28x28 --filter 3x3 --layout channels_first --workspace 0",
        # Over 2^32 elements, and coordinates that do not fit one word.
        "-n 300 -c 64 -k 64 --image 512x512 --filter 3x3",
        "-n 1 -c 8 -k 8 --image 16385x16385 --filter 3x3",
    ],
)
def test_elements_are_gathered_where_packets_cannot_be(chosen, problem):
    assert [x["variant"].endswith("_64x64x32") for x in chosen(problem)] == [True] * 3


def test_a_first_layer_has_its_own_kernels(chosen):
    layer = chosen("-n 64 -c 3 -k 64 --image 224x224 --filter 7x7 --pad 3 --stride 2")
    assert [x["family"] for x in layer] == [
        "conv_few_channels",
        "conv_patches",
        "conv_few_channels",
    ]
