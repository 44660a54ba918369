"""Each way in which the norms' kernels divide a tensor, at the least size that takes it."""

import json
import re
from pathlib import Path

import pytest

SHAPES = Path(__file__).parents[2] / "benchmarks/shapes/norms.csv"
TYPES = ["dtype=bf16,parameter_type=f32", "dtype=f32", "dtype=f16,statistics_type=f16"]
FIRST = "layout=channels_first"
ROW_MODES = ["layer", "rms", "softmax", "log_softmax"]


def with_all_tensors(mode, direction):
    if "softmax" in mode:
        return []
    names = ["dgain", "dbias"] if direction == "backward" else ["bias", "rstd", "mean"]
    if direction == "forward":
        names = names[:2] if mode == "rms" else names
        names += ["running_mean", "running_variance"] * (mode == "batch")
    return [f"has_{name}=1" for name in ("gain", *names)]


@pytest.fixture
def verify(run_command, tmp_path):
    """Both passes of each mode. The types take turns."""

    def run(variant, modes, problem, knobs="", sms=2, passes=("forward", "backward"), full=True):
        rows = []
        for turn, mode in enumerate(modes, len(problem)):
            for other, direction in enumerate(passes):
                settings = [f"mode={mode},pass={direction}", TYPES[(turn + other) % 3], problem]
                settings += with_all_tensors(mode, direction) * full
                rows.append(dict(each.split("=") for each in ",".join(settings).split(",")))
        columns = list(dict.fromkeys(name for row in rows for name in row))
        lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
        shapes = tmp_path / "shapes.csv"
        shapes.write_text("".join(",".join(line) + "\n" for line in lines))
        arguments = ["--device", "emulator", "--json", "--shapes", shapes, "--variant", variant]
        arguments += ["--knobs", knobs] if knobs else []
        result = run_command("verify", "norm", *arguments, WARPWRIGHT_EMULATOR_SMS=sms)
        scores = json.loads(result.stdout)["variants"]
        assert sum(score["runs"] for score in scores) >= len(rows)
        assert not any(score["failures"] for score in scores)

    return run


@pytest.mark.parametrize(
    ("problem", "knobs"),
    [
        ("n=150,c=24", ""),  # Teams of two, and several turns.
        ("n=9,c=200", ""),
        ("n=3,c=1064", ""),  # Teams of several warps.
        ("n=3,c=1064", "largest_team=32"),  # Segments; a softmax's are a cluster.
    ],
)
def test_rows_in_registers(verify, problem, knobs):
    verify("norm_rows_*", ROW_MODES, problem, knobs, sms=1)


@pytest.mark.parametrize(
    ("problem", "knobs"),
    [
        ("n=35,c=17", ""),  # Some rows have one whole packet.
        ("n=19,c=197", ""),
        ("n=9,c=1067", ""),
        ("n=9,c=1067", "largest_team=32"),  # A cluster, in which each block has edges.
        ("n=3,c=8203", "largest_team=32"),  # Three launches.
        ("n=9,c=101,y_type=f32", ""),
    ],
)
def test_a_softmax_of_rows_that_start_anywhere_in_a_packet(verify, problem, knobs):
    verify("norm_rows_softmax_ragged_*", ["softmax", "log_softmax"] * 2, problem, knobs)


def test_a_softmax_too_long_for_a_cluster(verify):
    verify("norm_rows_*", ["softmax"], "n=1,c=8200", "largest_team=32")


@pytest.mark.parametrize(
    "problem",
    [
        "n=700,c=3",
        "n=21,c=77",
        "n=3,c=601",  # Segments that start anywhere in a packet.
        "n=5,c=40,align_x=4,align_dy=4",
        f"n=9,c=5,pixels=7,{FIRST}",  # Several images in a tile.
        f"n=2,c=30,pixels=25,{FIRST}",  # Segments of an image.
        f"n=2,c=9,pixels=72,{FIRST}",  # Strips of packets.
        f"n=1,c=19,pixels=67,{FIRST}",  # Segments of strips of elements.
    ],
)
def test_rows_in_shared_memory(verify, problem):
    verify("norm_staged_*", ROW_MODES, problem, "capacity=512", sms=1)


@pytest.mark.parametrize(
    "problem",
    [
        "n=2301,c=3",  # Several rounds and turns, and a last tile that ends in single bytes.
        "n=300,c=1",
        "n=259,c=5",
        "n=70,c=8",
    ],
)
def test_short_rows(verify, problem):
    verify("norm_short_*", ROW_MODES, f"{problem},statistics_type=f32", "kilobytes=44", sms=1)


@pytest.mark.parametrize("variant", ["norm_rows_*", "norm_staged_*"])
def test_a_softmax_of_halves_in_f32(verify, variant):
    verify(variant, ["softmax", "log_softmax"], "n=5,c=104,y_type=f32")


@pytest.mark.parametrize(
    ("access", "modes", "problem"),
    [
        ("packet", ["batch", "frozen_batch"], "n=3,c=8,pixels=700"),  # Several parts.
        ("packet", ["batch"], "n=35,c=280"),  # Several strips.
        ("packet", ["batch", "frozen_batch"], f"n=5,c=3,pixels=72,{FIRST}"),
        ("packet", ["batch", "frozen_batch"], f"n=17,c=8,pixels=9,{FIRST}"),
        ("packet", ["group"] * 3, "n=3,c=24,groups=4,pixels=11"),
        ("packet", ["group"] * 3, f"n=3,c=6,groups=2,pixels=40,{FIRST}"),
        ("element", ["batch", "frozen_batch"], "n=2,c=3,pixels=700"),
        ("element", ["batch", "frozen_batch", "group"], f"n=3,c=5,pixels=49,{FIRST}"),
    ],
)
def test_columns(verify, access, modes, problem):
    verify(f"norm_columns_{access}", modes, problem)


@pytest.mark.parametrize(
    ("modes", "problem"),
    [
        (["batch"] * 3, "n=35,c=280"),  # Several strips, of which the last is narrower.
        (["batch"], "n=3,c=64,pixels=343"),  # A full cluster, whose last part is shorter.
        (["batch"], f"n=5,c=3,pixels=72,{FIRST}"),
        (["batch"], f"n=9,c=8,pixels=232,{FIRST}"),  # A cluster whose parts meet inside an image.
        (["batch"], f"n=45,c=16,pixels=49,{FIRST}"),  # Channels that share packets.
        (["group"] * 3, "n=3,c=24,groups=4,pixels=11"),
        (["group"], "n=1,c=40,groups=4,pixels=420"),  # A cluster of partial warps.
        (["group"] * 3, f"n=3,c=6,groups=2,pixels=40,{FIRST}"),
    ],
)
def test_strips_in_shared_memory(verify, modes, problem):
    verify("norm_held_*", modes, problem, "kilobytes=56", sms=8)


def test_strips_in_several_waves(verify):
    problem = f"n=9,c=6,pixels=3208,{FIRST}"
    verify("norm_held_*", ["batch"], problem, "kilobytes=104,prefetched_kilobytes=64", sms=1)


def test_a_strip_whose_blocks_each_fill_an_sm(verify):
    verify(
        "norm_held_backward", ["batch"], "n=2,c=64,pixels=1850", "kilobytes=56", passes=["backward"]
    )


@pytest.mark.parametrize(
    ("variant", "modes"),
    [
        ("norm_rows_*", ["layer"]),
        ("norm_staged_*", ["rms"]),
        ("norm_columns_*", ["batch", "frozen_batch", "group"]),
    ],
)
@pytest.mark.parametrize("output", ["dgain", "dbias"])
def test_a_parameter_gradient_alone(verify, variant, modes, output):
    problem = f"n=21,c=40,parameters_only=1,has_{output}=1"
    verify(variant, modes, problem, passes=["backward"], full=False)


def test_each_layer_gets_the_family_that_suits_it(run_command):
    arguments = ["--shapes", SHAPES, "--device", "emulator", "--json"]
    result = run_command("explain", "norm", *arguments, WARPWRIGHT_EMULATOR_SMS=132)
    rules = {
        r"\bc=3\b": "norm_short",
        r"\bc=21\b": "norm_staged",
        r"\bc=(197|50257)\b": "norm_rows_softmax_ragged",
        r"pixels=(784|196|49),layout=channels_first|pixels=49\b": "norm_held",
        r"pixels=12544|pixels=(3136|784),mode=batch": "norm_columns_packet",
        r"mode=(batch|group)": ("norm_held", "norm_columns_packet"),
        r"": "norm_rows",
    }
    for row in json.loads(result.stdout)["problems"]:
        wanted = next(name for rule, name in rules.items() if re.search(rule, row["problem"]))
        assert row["chosen"]["variant"].startswith(wanted), row["problem"]
