"""What one ragged case for each variant does not reach in the direct convolution families."""

import json

import pytest

LAYER = "-n 3 --image 10x12 --filter 3x3 --pad 1"
POINTWISE = "-n 3 --image 10x12 --set planted=nan"
GROUPED = "-n 1 -c 64 -k 128 --image 3x4x5 --filter 2x2x2 --pad 1"
FIRST_LAYER = "-n 32 -c 3 -k 64 --image 224x224 --filter 7x7 --pad 3 --stride 2"


@pytest.fixture
def explain(run_command):
    def run(options):
        arguments = ["--gpu", "h100", "--json", "--dtype", "f16", *options.split()]
        return json.loads(run_command("explain", "conv", *arguments).stdout)["problems"]

    return run


@pytest.fixture
def expect_right(run_command):
    def run(variant, options, sm_count):
        arguments = f"--device emulator --dtype f16 --variant conv_{variant} {options}".split()
        result = run_command("verify", "conv", *arguments, WARPWRIGHT_EMULATOR_SMS=sm_count)
        assert ", 0 failed" in result.stdout and " 0 runs" not in result.stdout

    return run


# A ragged case is packed first. These are read in place, with several tiles for each block.
@pytest.mark.parametrize(
    ("variant", "knobs", "problem"),
    [
        ("wgmma_f16_forward_128x64x64", "pairing=2", f"{LAYER} -c 48 -k 72"),
        ("wgmma_f16_forward_128x64x64", "overhang=1", f"{LAYER} -c 80 -k 8 --stride 2"),
        ("wgmma_f16_forward_128x64x64", "pairing=1", f"{LAYER} -c 64 -k 16 --set groups=2"),
        ("wgmma_f16_input_gradient_128x128x64", "pairing=1", f"{LAYER} -c 72 -k 48"),
        ("wgmma_split_f16_input_gradient_128x32x64", "split=3", f"{LAYER} -c 40 -k 32"),
        (
            "wgmma_split_f16_forward_64x64x64",
            "pairing=2,split=2",
            "-n 1 -c 32 -k 72 --image 4x5x6 --filter 3x2x3 --pad 1",
        ),
        ("wgmma_split_f16_filter_gradient_64x128x64", "pairing=1", f"{LAYER} -c 16 -k 72"),
        ("wgmma_split_f16_filter_gradient_64x256x64", "fills=2", f"{LAYER} -c 32 -k 8"),
        ("scatter_f16_input_gradient_128x64x64", "pairing=1", f"{LAYER} -c 8 -k 80 --stride 2"),
        ("scatter_f16_forward_128x64x64", "pairing=1", f"{LAYER} -c 128 -k 12 --set groups=2"),
        ("strip_f16_input_gradient_256x64x64", "", f"{LAYER} -c 136 -k 80 --set beta=1"),
        ("wgmma_f16_forward_128x64x64", "merge=1", f"{GROUPED} --set groups=16"),
        ("wgmma_f16_input_gradient_128x64x64", "merge=1", f"{GROUPED} --stride 2 --set groups=16"),
        ("wgmma_split_f16_filter_gradient_64x128x64", "merge=1", f"{GROUPED} --set groups=16"),
        ("narrow_f16_forward_128x64x64", "neighbours=4", f"{LAYER} -c 16 -k 16 --set has_bias=1"),
        ("narrow_f16_input_gradient_128x64x64", "neighbours=2", f"{LAYER} -c 24 -k 32"),
        ("narrow_split_f16_filter_gradient_128x192x64", "neighbours=4", f"{LAYER} -c 16 -k 8"),
        ("narrow_f16_forward_128x192x64", "neighbours=4", f"{POINTWISE} -c 24 -k 144"),
        ("narrow_f16_input_gradient_128x64x64", "neighbours=2", f"{POINTWISE} -c 24 -k 72"),
        ("wgmma_f16_forward_128x64x64", "overhang=1", f"{LAYER} -c 72 -k 8"),
        ("wgmma_f16_input_gradient_128x64x64", "overhang=1", f"{LAYER} -c 8 -k 40 --stride 2"),
        ("wgmma_split_f16_filter_gradient_64x64x64", "overhang=1", f"{POINTWISE} -c 72 -k 8"),
        ("first_layer_f16_forward_128x64x64", "outputs=4", f"{LAYER} -c 3 -k 8 --set has_bias=1"),
    ],
)  # fmt: skip
def test_operands_in_place(expect_right, variant, knobs, problem):
    [computes] = [x for x in ("forward", "input_gradient", "filter_gradient") if x in variant]
    options = f"--pass {computes} {problem}" + (f" --knobs {knobs}" if knobs else "")
    expect_right(variant, options, sm_count=6 if "split" in variant else 2)


@pytest.mark.parametrize(
    "window",
    [
        # Five tiles a phase, of which the last four are reordered.
        "--image 20x22 --filter 5x5 --pad 1 --stride 2",
        "--image 13x14 --filter 2x4 --pad 5 --stride 3",
        "--image 2x3 --filter 3x3 --pad 3 --stride 4",
        # The output has one plane, and the input's last plane meets no tap.
        "--image 4x3x3 --filter 4x1x1 --set pad_d=1,stride_d=4",
    ],
)
def test_phases_that_start_in_the_padding(expect_right, window):
    problem = f"-n 5 -c 8 -k 16 {window} --pass input_gradient --set data=integers"
    expect_right("scatter_*_128x64x64", f"--all {problem}", sm_count=4)


@pytest.mark.parametrize(
    ("problem", "family"),
    [
        (f"{FIRST_LAYER} --layout channels_first --pass forward", "conv_channels_first"),
        (f"{FIRST_LAYER} --layout channels_first --pass input_gradient", "conv_first_layer"),
        (f"{FIRST_LAYER} --pass forward --workspace 0", "conv_few_channels"),
        # Beyond TMA's strides, and its offsets.
        ("-n 32 -c 64 -k 64 --image 90x90 --filter 3x3 --stride 9 --pass forward", "conv_portable"),
        ("-n 32 -c 64 -k 64 --image 900 --filter 2 --set dilation_w=256", "conv_portable"),
        # A change of layout needs a workspace.
        (f"{LAYER} -c 64 -k 64 --layout batch_last --workspace 0", "conv_portable"),
        (f"{LAYER} -c 64 -k 64 --layout channels_first --workspace 0", "conv_channels_first"),
    ],
)
def test_the_family_that_is_chosen(explain, problem, family):
    assert {x["chosen"]["family"] for x in explain(problem)} == {family}


@pytest.mark.parametrize("computes", ["forward", "input_gradient"])
def test_channels_in_multiples_of_eight_are_not_packed(explain, computes):
    layer = "-n 8 -c 200 -k 200 --image 28x28 --filter 3x3 --pad 1"
    [problem] = explain(f"{layer} --pass {computes}")
    assert problem["chosen"]["family"] in ("conv_wgmma", "conv_strip", "conv_scatter")
    assert problem["chosen"]["workspace_bytes"] == 0


@pytest.mark.parametrize("layout", ["channels_last", "channels_first", "batch_last"])
@pytest.mark.parametrize("scalars", ["alpha=-2", "alpha=2,beta=1,device_scalars=1"])
def test_a_plain_result_is_scattered(expect_right, layout, scalars):
    options = f"{LAYER} -c 76 -k 16 --stride 2 --pass input_gradient --layout {layout}"
    expect_right("scatter_f16_input_gradient_128x64x64", f"{options} --set {scalars}", sm_count=2)


def test_a_large_result_with_the_batch_last_is_not_scattered(explain):
    layer = "-n 64 -c 256 -k 256 --image 56x56 --filter 3x3 --pad 1 --layout batch_last"
    assert {x["chosen"]["family"] for x in explain(layer)} == {"conv_wgmma"}
