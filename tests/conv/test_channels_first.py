"""What one ragged case for each variant does not reach in conv_channels_first."""

import json
from pathlib import Path

import pytest

SHAPES = Path(__file__).parents[2] / "benchmarks/shapes"
FAMILY = "conv_channels_first"


@pytest.fixture
def expect_right(run_command):
    def run(tile, options, dtype="bf16"):
        """In each pass that the options allow, with four settings of the knobs."""
        arguments = ["--device", "emulator", "--all", "--knob-settings", 4, "--dtype", dtype]
        if "--layout" not in options:
            arguments += ["--layout", "channels_first"]
        arguments += ["--variant", f"{FAMILY}_*_{tile}x*", *options.split()]
        lines = run_command("verify", "conv", *arguments, WARPWRIGHT_EMULATOR_SMS=2).stdout
        passes = sum(line.startswith("ok") for line in lines.splitlines())
        assert ", 0 failed" in lines and passes == (1 if "--pass" in options else 3), lines

    return run


@pytest.fixture
def explain(run_command):
    def run(*options):
        result = run_command("explain", "conv", "--gpu", "h100", "--json", "--all", *options)
        return json.loads(result.stdout)["problems"]

    return run


def legal(problem, *families):
    return [x for x in problem["candidates"] if x["family"] in families and not x.get("reason")]


@pytest.mark.parametrize("dtype", ["bf16", "tf32"])
def test_todays_layers_run_with_no_conversion(explain, dtype):
    shapes = ("--shapes", SHAPES / "modern-conv.csv", "--layout", "channels_first")
    problems = explain(*shapes, "--dtype", dtype, "--workspace", 0)
    assert len(problems) == 81
    for problem in problems:
        launches = [x["launches"] for x in legal(problem, FAMILY, "conv_depthwise_tiled")]
        assert 1 in launches, problem["problem"]


@pytest.mark.parametrize("suite", ["modern-conv", "convnets", "deepbench-conv"])
def test_strided_input_gradients_need_no_room_for_their_sums(explain, suite):
    shapes = ("--shapes", SHAPES / f"{suite}.csv", "--pass", "input_gradient", "--dtype", "f16")
    problems = explain(*shapes, "--set", "constant_filter=1", "--workspace", 0)
    strided = [x for x in problems if "stride" in x["problem"]]
    assert strided
    for problem in strided:
        # Those that gather single elements take every problem, but slowly.
        chosen = problem["chosen"]
        assert chosen["launches"] == 1 and not chosen["variant"].endswith("_64x64x32"), problem


def test_a_patch_embedding_may_fill_several_tiles(run_command):
    layer = "-n 2 -c 3 -k 8 --image 16x24 --filter 8x8 --stride 8 --pass input_gradient"
    options = f"--device emulator --all --variant conv_patches_f16_* --dtype f16 {layer}"
    assert "of 2 variants" in run_command("verify", "conv", *options.split()).stdout


@pytest.mark.parametrize("dtype", ["bf16", "tf32"])
@pytest.mark.parametrize(
    "layer",
    [
        # Planes that start anywhere in a packet, and several images in a tile.
        "-n 8 -c 9 -k 5 --image 7x7 --filter 3x3 --pad 1",
        # Rows that are longer than a tile, and phases of two taps and of one.
        "-n 1 -c 8 -k 8 --image 3x301 --filter 3x3 --pad 1 --stride 2",
        # Three of the four phases have no tap.
        "-n 2 -c 16 -k 8 --image 6x10 --stride 2",
        # Windows that tile the input.
        "-n 2 -c 3 -k 8 --image 8x12 --filter 2x4 --set stride_h=2,stride_w=4",
        # All 14 bits of a place, and more padding than image.
        "-n 4 -c 2 -k 2 --image 3x4 --filter 7x7 --pad 6 --set dilation_w=2,extra_pad_h=-1",
        "-n 2 -c 12 -k 24 --image 5x6 --filter 3x2 --set groups=3,pad_h=1,align_filter=4",
    ],
)
def test_windows(expect_right, layer, dtype):
    expect_right("256x16", f"{layer} --set data=integers", dtype)


@pytest.mark.parametrize("planted", ["inf", "nan"])
def test_neighbours_in_a_patch_stay_out_of_the_sums(expect_right, planted):
    layer = "-n 8 -c 6 -k 4 --image 3x5 --filter 3x3 --pad 1"
    expect_right("256x16", f"{layer} --set groups=2,planted={planted}", "f16")


@pytest.mark.parametrize("dtype", ["f16", "tf32"])
@pytest.mark.parametrize("tile", ["128x256", "256x128"])
def test_all_columns_of_a_tile(expect_right, tile, dtype):
    expect_right(tile, "-n 2 -c 8 -k 264 --image 8x17 --pass forward --set has_bias=1", dtype)


@pytest.mark.parametrize("image", ["4x4", "3x5"])
@pytest.mark.parametrize(
    "epilogue",
    [
        "has_bias=1,activation=relu,alpha=-2",
        "has_bias=1,activation=gelu,type_result=f32",
        "beta=2,addend=in_place,device_scalars=1,constant_filter=1",
    ],
)
def test_epilogues(expect_right, epilogue, image):
    layer = f"-n 2 -c 40 -k 8 --image {image} --filter 3x3 --pad 1 --pass input_gradient"
    expect_right("256x64", f"{layer} --set {epilogue}")


@pytest.mark.parametrize("stride", [2, 3])
def test_rings_of_few_stages(expect_right, stride):
    """The patch leaves room for three stages, or for two. The sum has more steps than that."""
    layer = f"-n 1 -c 320 -k 8 --image {128 * stride} --set stride_w={stride} --pass forward"
    expect_right("128x256", layer)


@pytest.mark.parametrize("image", ["4x8", "5x7"])
def test_a_tf32_filter_gradient_with_channels_last(expect_right, image):
    layer = f"-n 3 -c 10 -k 6 --image {image} --filter 3x2 --set pad_h=1,groups=2,beta=1"
    expect_right("256x16", f"{layer} --pass filter_gradient --layout channels_last", "tf32")
