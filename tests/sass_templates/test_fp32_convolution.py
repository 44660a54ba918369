"""Winograd's matrices and errors, and what selection makes of the fp32 convolution families."""

import json
import random

import numpy as np
import pytest

from sass_templates.conv.transforms.algorithm import POINTS, Algorithm

WIDE_LAYER = "-n 64 -c 256 -k 256 --image 56x56 --filter 3x3 --pad 1"
TRANSFORMS = "--set max_error_growth=1000"
FIVE_TAPS = f"-n 96 -c 96 -k 256 --image 28x28 --filter 5x5 --dtype f32 {TRANSFORMS}"


@pytest.fixture
def verify(run_command):
    def run(options):
        arguments = f"verify conv --device emulator --dtype f32 --json {options}".split()
        return json.loads(run_command(*arguments, WARPWRIGHT_EMULATOR_SMS=4).stdout)["variants"]

    return run


@pytest.mark.parametrize("size", POINTS)
def test_the_matrices_give_a_correlation_and_its_filter_gradient_exactly(size):
    draw = random.Random(size)
    for r in range(2, size):
        algorithm = Algorithm(size + 1 - r, r)
        matrices = algorithm.inputs, algorithm.taps, algorithm.outputs
        inputs, taps, outputs = (np.array(matrix, dtype=object) for matrix in matrices)
        x, w, dy = ([draw.randint(-99, 99) for _ in range(n)] for n in (size, r, algorithm.m))
        assert list(outputs.T @ (inputs @ x * (taps @ w))) == list(np.correlate(x, w))
        assert list(taps.T @ (inputs @ x * (outputs @ dy))) == list(np.correlate(x, dy))


# verify's bound allows for the worst element of the worst data, which is far above these.
@pytest.mark.parametrize("kind", ["data_128x64x16", "filter_64x64x16"])
@pytest.mark.parametrize(
    ("m", "r", "documented"),
    [
        (2, 3, 5e-7),
        (4, 3, 8e-7),
        (5, 3, 1.6e-6),
        (6, 3, 3.3e-6),
        (4, 5, 3.1e-6),
        (6, 5, 1.7e-5),
        (7, 5, 4.5e-5),
    ],
)
def test_errors_stay_within_those_documented(verify, m, r, documented, kind):
    pass_ = "forward" if kind.startswith("data") else "filter_gradient"
    [score] = verify(
        f"-n 2 -c 8 -k 8 --image 12x12 --filter {r}x{r} --pad {r // 2} --pass {pass_} "
        f"--set data=normal --knob-settings 1 --variant conv_winograd_f32_f{m}x{r}_{kind} "
        f"{TRANSFORMS}"
    )
    assert 0 < score["relative_error"] < documented


@pytest.mark.parametrize("patch", [1, 2, 3])
@pytest.mark.parametrize("window", ["3x3 --pad 1", "7x5 --pad 3 --stride 2", "2x1 --stride 3"])
def test_every_patch_of_a_first_layers_input_gradient(verify, patch, window):
    [score] = verify(
        f"-n 2 -c 3 -k 8 --image 11x13 --filter {window} --pass input_gradient "
        f"--knobs patch={patch} --knob-settings 1 --variant conv_ffma_*_256x32x16_*"
    )
    assert (score["runs"], score["failures"]) == (2, 0)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (f"{WIDE_LAYER} --dtype f32", "conv_wgmma"),
        (f"{WIDE_LAYER} --dtype f32 {TRANSFORMS}", "conv_winograd_f32_f"),
        (f"{WIDE_LAYER} --dtype f32 {TRANSFORMS} --layout channels_first", "conv_winograd_f32_f"),
        (f"{WIDE_LAYER} --dtype f32 --pass forward --workspace 0", "conv_ffma"),
        (f"{WIDE_LAYER} --dtype f32_split {TRANSFORMS} --pass forward", "conv_winograd_f32_split"),
        # The tile that divides the result: 24 pixels forward, and 28 for the input gradient.
        (f"{FIVE_TAPS} --pass forward", "conv_winograd_f32_f6x5"),
        (f"{FIVE_TAPS} --pass filter_gradient", "conv_winograd_f32_f6x5"),
        (f"{FIVE_TAPS} --pass input_gradient", "conv_winograd_f32_f7x5"),
        ("-n 64 -c 3 -k 64 --image 224x224 --filter 3x3 --pad 1 --dtype f32", "conv_ffma"),
    ],
)
def test_the_untuned_choice(run_command, problem, expected):
    gpu = ("--gpu", "h100", "--sm-count", 131)  # No winner is for that many, and none votes.
    report = run_command("explain", "conv", *gpu, "--json", *problem.split())
    chosen = [each["chosen"]["variant"] for each in json.loads(report.stdout)["problems"]]
    assert chosen
    assert all(variant.startswith(expected) for variant in chosen), chosen
