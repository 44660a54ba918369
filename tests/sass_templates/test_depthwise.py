"""What one ragged case for each variant does not reach in the depthwise families."""

import json
import random
from pathlib import Path

import pytest

SHAPES = Path(__file__).parents[2] / "benchmarks/shapes"
PASSES = ("forward", "input_gradient", "filter_gradient")
LAYOUTS = ("channels_last", "channels_first")
SQUARES = [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)]


@pytest.fixture
def verify(run_command, tmp_path):
    def run(variant, layers, *options, passes=PASSES):
        """Every layer runs, in every pass, on each of those variants that takes it."""
        rows = [{**x, "pass": computes} for x in layers for computes in passes]
        for row in rows:
            row |= {
                "groups": row["c"] // row.pop("group", 1),
                "k": row["c"] * row.pop("multiplier", 1),
            }
            if row["pass"] == "filter_gradient":
                row |= {"has_bias": 0, "activation": "none"}
        columns = sorted({key for row in rows for key in row})
        lines = [columns, *([str(row.get(key, "")) for key in columns] for row in rows)]
        shapes = tmp_path / "shapes.csv"
        shapes.write_text("".join(",".join(line) + "\n" for line in lines))
        arguments = ["--device", "emulator", "--all", "--variant", variant, "--shapes", shapes]
        result = run_command("verify", "conv", *arguments, *options, WARPWRIGHT_EMULATOR_SMS=2)
        assert ", 0 failed" in result.stdout
        assert sum(line.startswith("ok") for line in result.stdout.splitlines()) == len(rows)

    return run


@pytest.fixture
def chosen(run_command):
    def run(*options):
        result = run_command("explain", "conv", "--gpu", "h100", "--json", *options)
        return [x["chosen"]["variant"] for x in json.loads(result.stdout)["problems"]]

    return run


def square(size, stride, **others):
    return {
        "r": size,
        "s": size,
        "stride": stride,
        "pad_h": size // 2,
        "pad_w": size // 2,
        **others,
    }


def mixtures(dice):
    """Each type, with and without each part of the epilogue."""
    for dtype in ("bf16", "f16", "f32"):
        yield {
            "dtype": dtype,
            "type_result": dice.choice([dtype, dtype, "f32"]),
            "has_bias": dice.choice([0, 1]),
            "activation": dice.choice(["none", "none", "relu", "silu"]),
            "alpha": dice.choice([1, -0.5]),
            "beta": dice.choice([0, 0, 2]),
        }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("size", "stride"), SQUARES)
def test_squares_with_any_type_padding_and_epilogue(verify, layout, size, stride):
    dice = random.Random(f"{layout}{size}{stride}")
    # At stride 2, padding of the other parity shifts the strips of the input gradient.
    paddings = [(size // 2, size // 2), (size // 2 - 1, size // 2 + 1), (size + 1, 0)]
    dice.shuffle(paddings)
    layers = [
        square(size, stride, layout=layout, pad_h=pad_h, pad_w=pad_w, **mixture)
        | {"n": dice.randint(1, 2), "h": dice.randint(7, 18), "w": dice.randint(7, 18)}
        | {"c": dice.choice([8, 40] if layout == "channels_last" else [2, 11])}
        for (pad_h, pad_w), mixture in zip(paddings, mixtures(dice), strict=True)
    ]
    verify("conv_depthwise_tiled_*", layers)


@pytest.mark.parametrize(("size", "stride"), [*SQUARES, (7, 2)])
def test_any_number_of_channels(verify, size, stride):
    """Blocks start within a slice of the channels, and the last slice is narrower."""
    dice = random.Random(f"{size}{stride}")
    paddings = [(size // 2, size // 2), (size // 2 - 1, size // 2 + 1), (size + 1, 0)]
    mixed = [x for x in mixtures(dice) if x["dtype"] != "f32"]
    layers = [
        square(size, stride, c=c, pad_h=pad_h, pad_w=pad_w, planted=planted, **mixture)
        | {"n": dice.randint(1, 2), "h": dice.randint(7, 12), "w": dice.randint(7, 18)}
        for (c, planted), (pad_h, pad_w), mixture in zip(
            [(101, "none"), (1, "nan"), (30, "inf")],
            paddings,
            [{"dtype": "bf16"}, *mixed],
            strict=True,
        )
    ]
    passes = {(5, 2): PASSES[::2], (7, 2): PASSES[2:]}.get((size, stride), PASSES)
    verify("conv_depthwise_tiled_*_unaligned", layers, passes=passes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_groups_of_four_keep_their_values_apart(verify, layout):
    dice = random.Random(layout)
    layers = [
        square(3, 1, layout=layout, group=4, n=2, c=c, h=h, w=w, planted=planted, **mixture)
        for (c, h, w, planted), mixture in zip(
            [(40, 9, 10, "inf"), (8, 17, 30, "none"), (132, 3, 4, "nan")],
            mixtures(dice),
            strict=True,
        )
    ]
    verify("conv_depthwise_tiled_*", layers)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_more_or_less_padding_after_the_image(verify, layout):
    windows = [square(3, 2), square(5, 1), square(3, 1, group=4)]
    layers = [
        {
            "n": 2,
            "c": 8,
            "h": 12,
            "w": 13,
            "layout": layout,
            "extra_pad_h": h,
            "extra_pad_w": w,
            **x,
        }
        for x in windows
        for h, w in [(9, -4), (-4, 9)]
    ]
    if layout == "channels_first":
        layers.append(
            {"n": 2, "c": 3, "w": 50, "s": 4, "pad_w": 3, "extra_pad_w": -3, "layout": layout}
        )
    verify("conv_depthwise_tiled_*", layers, "--knob-settings", "2")


def test_a_spec_can_add_the_other_windows_at_stride_2(verify, run_command, tmp_path):
    spec = tmp_path / "strided.toml"
    spec.write_text(
        f"""version = 1
        [[variants]]
        family = "conv_depthwise_tiled"
        computes = {list(PASSES)}
        layout = {list(LAYOUTS)}
        filter = 7
        stride = 2
        [[variants]]
        family = "conv_depthwise_tiled"
        computes = ["forward", "input_gradient"]
        layout = "channels_last"
        filter = [5, 7]
        stride = 2
        unaligned = true"""
    )
    run_command("generate", spec, "--arch", "sm_90a", "-j", 1, "-o", tmp_path / "library")
    layers = [square(7, 2, n=1, c=8, h=17, w=18, layout=x, dtype="bf16") for x in LAYOUTS]
    verify("conv_depthwise_tiled_*", layers, "--catalog", tmp_path / "library")
    layers = [square(x, 2, n=1, c=5, h=17, w=18, dtype="f16") for x in (5, 7)]
    verify("*_unaligned", layers, "--catalog", tmp_path / "library", passes=PASSES[:2])


@pytest.mark.parametrize(
    "layer",
    [
        square(3, 1, n=2, c=2, h=37, w=150),  # Several blocks share a plane.
        square(3, 2, n=1, c=2, h=30, w=300),
        square(5, 1, n=3, c=131, h=3, w=5),  # Several share the channels, and start unaligned.
        square(3, 1, n=1, c=1, h=1, w=1),
        square(3, 1, n=5, c=1, h=1, w=3),  # Three runs end beyond the last whole packet.
        {"n": 2, "c": 2, "w": 1900, "s": 4, "pad_w": 3},
        {"n": 3, "c": 70, "w": 9, "s": 31, "pad_w": 15},
        {"n": 1, "c": 3, "w": 100, "s": 14},
    ],
)
def test_the_cuts_of_channels_first(verify, layer):
    layer = {**layer, "layout": "channels_first", "dtype": "bf16", "data": "integers"}
    verify("conv_depthwise_tiled_*", [layer], "--knob-settings", "4")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_infinities_beside_a_strip_that_overhangs(verify, layout):
    """The last rows and columns lie under results that do not exist, and must stay no terms."""
    windows = [square(3, 1), square(3, 2), square(5, 1)]
    windows += [{"s": 4}] if layout == "channels_first" else []
    layers = [
        {"n": 1, "c": 8, "h": 5 if "r" in window else 1, "w": 9, "layout": layout, **window}
        | {"pad_h": 0, "pad_w": 0, "planted": "inf", "seed": seed}
        for window in windows
        for seed in range(4)
    ]
    verify("conv_depthwise_tiled_*", layers, "--knob-settings", "1")


@pytest.mark.parametrize("layout", [*LAYOUTS, "batch_last"])
def test_the_general_kernels(verify, layout):
    windows = [
        {"c": 3, "multiplier": 2, "h": 7, "w": 11, "r": 2, "s": 5, "stride_w": 3, "pad_w": 4},
        {"c": 68, "h": 6, "w": 9, **square(3, 2), "dilation_w": 2, "dilation_h": 3, "pad_h": 3},
        {"c": 4, "d": 4, "h": 3, "w": 5, "t": 3, "r": 2, "s": 2, "pad_d": 1, "stride_d": 2},
    ]
    layers = [
        {"n": 3, "layout": layout, **window, **mixture}
        for window, mixture in zip(windows, mixtures(random.Random(layout)), strict=True)
    ]
    verify("conv_depthwise_[bf]*", layers)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bf16", "tf32"])
def test_todays_layers_are_tiled(chosen, tmp_path, layout, dtype):
    header, *rows = (
        x for x in (SHAPES / "modern-conv.csv").read_text().splitlines() if x[0] != "#"
    )
    c, groups = (header.split(",").index(name) for name in ("c", "groups"))
    rows = [row for row in rows if row.split(",")[c] == row.split(",")[groups]]
    shapes = tmp_path / "depthwise.csv"
    shapes.write_text("\n".join([header, *rows]))
    untuned = ("--sm-count", 131)  # No winner is for that many.
    variants = chosen("--shapes", shapes, "--layout", layout, "--dtype", dtype, *untuned)
    assert len(variants) == 3 * len(rows) > 0
    assert all(name.startswith("conv_depthwise_tiled") for name in variants)


@pytest.mark.parametrize("channels", [59, 62, 68])
def test_a_large_layer_is_tiled_whatever_its_channels(chosen, channels):
    layer = f"-n 32 -c {channels} -k {channels} --image 56x56 --filter 3x3 --dtype bf16"
    assert chosen(*layer.split(), "--set", f"groups={channels}") == [
        f"conv_depthwise_tiled_{x}_channels_last_3x3_s1_unaligned" for x in PASSES
    ]


def test_other_layers_fall_to_the_general_kernels(chosen):
    layer = "-n 32 -c 72 -k 72 --image 56x56 --filter 3x3 --dtype f16 --set groups=72,dilation=2"
    assert chosen(*layer.split()) == [f"conv_depthwise_f16_{x}_x4" for x in PASSES]
