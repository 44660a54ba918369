"""Judges the untuned choice on shapes drawn from a seed (docs/tuning.md).

Options that are not listed here, such as --catalog and --prune, go to `warpwright tune`.
"""

import argparse
import csv
import math
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from statistics import fmean

Shape = dict[str, int | str]

MOST_MULTIPLY_ADDS, MOST_ELEMENTS = 2**36, 2**27
MOST_MEAN_LOSS, LEAST_PEER_RATIO = 0.04, 0.80


def log_uniform(random: Random, least: int, most: int) -> int:
    return round(least * math.pow(most / least, random.random()))


def rounded(extent: int, multiple: int) -> int:
    """An extent below the multiple goes to one of 8."""
    step = multiple if extent >= multiple else min(multiple, 8)
    return max(round(extent / step), 1) * step


def draw_product(random: Random) -> Shape:
    multiple = random.choice([64, 64, 8, 1])
    op = random.choice(["nn", "nt", "tn", "tt"])
    least = random.choice([(4, 64, 64), (64, 4, 64)])
    while True:
        m, n, k = (rounded(log_uniform(random, each, 16384), multiple) for each in least)
        if m * n * k <= MOST_MULTIPLY_ADDS:
            return {"op": op, "m": m, "n": n, "k": k}


def draw_convolution(random: Random) -> Shape:
    multiple = random.choice([32, 32, 32, 32, 8, 8, 8, 1])
    is_depthwise = random.random() < 0.15
    window = random.choice([3, 3, 5, 7] if is_depthwise else [1, 1, 3, 3, 3, 3, 5, 7])
    stride = random.choice([1, 1, 1, 2])
    direction = random.choice(["forward", "input_gradient", "filter_gradient"])
    while True:
        n, side = log_uniform(random, 1, 256), log_uniform(random, 7, 224)
        c, k = (rounded(log_uniform(random, 16, 2048), multiple) for _ in range(2))
        k, groups = (c, c) if is_depthwise else (k, 1)
        pixels = n * side**2
        multiply_adds = pixels // stride**2 * window**2 * c * k // groups
        if multiply_adds <= MOST_MULTIPLY_ADDS and pixels * max(c, k) <= MOST_ELEMENTS:
            extents: Shape = {"n": n, "c": c, "k": k, "h": side, "w": side, "groups": groups}
            slide: Shape = {"r": window, "s": window, "pad": window // 2, "stride": stride}
            return extents | slide | {"pass": direction}


DRAWS: dict[str, Callable[[Random], Shape]] = {"gemm": draw_product, "conv": draw_convolution}


def write_shapes(path: Path, suite: str, seed: int, count: int) -> None:
    """A larger count gives the same shapes first."""
    random = Random(f"{suite} {seed}")
    shapes = [DRAWS[suite.partition("_")[0]](random) for _ in range(count)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(shapes[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(shapes)


def verdict(rows: Iterable[dict[str, str]]) -> tuple[str, bool]:
    """The figures of rows from `tune --csv`, and whether they meet the aims."""
    losses, ratios = [], []
    for row in rows:
        untuned = float(row["untuned_us"])
        losses.append(max(untuned / float(row["ours_us"]) - 1, 0))
        if row["peer_default_us"]:
            ratios.append(float(row["peer_default_us"]) / untuned)
    text = f"{len(losses)} shapes lose {fmean(losses):.1%} on average, {max(losses):.1%} at worst"
    if ratios:
        below = sum(ratio < LEAST_PEER_RATIO for ratio in ratios)
        text += (
            f"; the peer's default over ours is {min(ratios):.2f} at worst, "
            f"and under {LEAST_PEER_RATIO:.2f} on {below} of {len(ratios)}"
        )
    is_close = fmean(losses) <= MOST_MEAN_LOSS
    return text, is_close and min(ratios, default=math.inf) >= LEAST_PEER_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--suites", default="gemm_f16,gemm_f32,conv_bf16", metavar="LIST")
    parser.add_argument("--count", type=int, default=100, help="the shapes of each suite")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--warpwright", default=Path(__file__).parents[1] / "build/bin/warpwright")
    options, passed_on = parser.parse_known_args()
    suites = options.suites.split(",")
    for suite in suites:
        if suite.partition("_")[0] not in DRAWS or "_" not in suite:
            parser.error(f"--suites has '{suite}', but each must be gemm_TYPE or conv_TYPE")
    if options.count < 1:
        parser.error(f"--count is {options.count}, but must be at least 1")

    folder: Path = options.output
    folder.mkdir(parents=True, exist_ok=True)
    verdicts = {}
    for suite in suites:
        operation, dtype = suite.split("_", 1)
        shapes, rows = (folder / f"{suite}_{options.seed}{end}.csv" for end in ("_shapes", ""))
        write_shapes(shapes, suite, options.seed, options.count)
        command = [options.warpwright, "tune", operation, "--shapes", shapes, "--dtype", dtype]
        command += ["-o", folder / "winners.json", "--timings", folder / "timings.json"]
        command += ["--csv", rows, "--again", *passed_on]
        command += [] if "--prune" in passed_on else ["--prune", "0"]
        command += [] if options.no_peer else ["--peer"]
        if status := subprocess.run(command, check=False).returncode:
            return status
        verdicts[suite] = verdict(csv.DictReader(rows.read_text().splitlines()))
    for suite, (text, is_met) in verdicts.items():
        print(f"{suite}: {'met' if is_met else 'MISSED'}: {text}")
    return 0 if all(is_met for _, is_met in verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
