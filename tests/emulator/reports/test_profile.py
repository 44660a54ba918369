"""The profile: its counts against a GPU's, its lines, its table and its page."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

PATTERNS = Path(__file__).with_name("patterns.cu")
SOURCE = PATTERNS.read_text()
WARPS = 16
RECORDING = PATTERNS.with_name("nsight_compute.csv").read_text().splitlines()
RECORDED = list(csv.DictReader(line for line in RECORDING if not line.startswith("#")))


@pytest.fixture
def profile(inspect, cubin_of):
    np.save("words.npy", np.zeros(65536, np.uint32))

    def run(kernel, *options, lines=True):
        options = ["--grid", 4, "--block", 128, "--profile", *options]
        cubin = cubin_of("patterns", lines=lines)
        process, written = inspect(cubin, kernel, *options, status=0, arguments=["words.npy"] * 2)
        (counts,) = written["profile"]
        return process, counts

    return run


def line_with(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 1


@pytest.mark.parametrize("recorded", RECORDED, ids=lambda row: row["kernel"])
def test_conflicts_and_sectors_are_within_two_percent_of_a_gpu(profile, recorded):
    _, counts = profile(recorded["kernel"])
    if recorded["kernel"] == "atomic_global_histogram":
        assert 0 <= int(recorded["sectors"]) - counts["sectors"] <= WARPS
        pytest.xfail(
            "a GPU requests up to one more sector for a scattered atomic, which is 3% here"
        )
    for name in ("bank_conflicts", "sectors"):
        assert counts[name] == pytest.approx(int(recorded[name]), rel=0.02), name


def test_conflicts_are_counted_at_their_line(profile):
    process, counts = profile("transpose_plain")
    line = line_with("= tile[lane()][row]")
    conflicts = {each["line"]: each["bank_conflicts"] for each in counts["lines"]}
    assert conflicts[line] == counts["bank_conflicts"] == 4 * 32 * 31
    assert re.search(rf"patterns.cu:{line} .* 4,096 +3,968 +512 +100%  for ", process.stdout)


def test_bytes_used_count_each_byte_once(profile):
    _, counts = profile("global_16_broadcasts")
    loaded = sum(16 * (32 >> i % 6) for i in range(16))
    assert counts["bytes_used"] == 16 * (loaded + 128)


def test_divergence_shows_in_branches_and_lanes(profile):
    _, even = profile("load_4_strides")
    assert (even["divergent_branches"], even["lanes"]) == (0, 32 * even["instructions"])
    _, uneven = profile("divergent_loop")
    assert uneven["divergent_branches"] > 16 * 8 and uneven["lanes"] < 28 * uneven["instructions"]


def test_a_cubin_without_lines_has_the_same_counts_by_instruction(profile):
    (_, by_line), (process, by_offset) = (
        profile("load_8_strides", lines=each) for each in (True, False)
    )
    assert by_line | {"lines": []} == by_offset | {"lines": []}
    (worst,) = (each for each in by_offset["lines"] if each["bank_conflicts"])
    assert worst["instruction"].startswith("LDS.64") and worst["instruction"] in process.stdout


def test_the_page_holds_the_source_and_needs_no_other_file(profile):
    profile("transpose_plain", "--page", "out/page.html")
    page = Path("out/page.html").read_text()
    assert "row &lt; 32" in page and ">3,968" in page
    assert not re.search(r'src=|href="[^#]|url\(|@import', page)


def test_a_page_that_cannot_be_written_is_refused_before_the_run(inspect, cubin_of):
    process, _ = inspect(
        cubin_of("patterns"), "transpose_plain", "--block", 32, "--page", ".", status=2
    )
    assert "it is a folder" in process.stderr and "ran" not in process.stdout
