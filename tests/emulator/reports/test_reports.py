"""Reports: their source lines, going on after them, their limit, and suppression files."""

import re
from pathlib import Path

import numpy as np
import pytest

PLANTED = Path(__file__).with_name("planted.cu")
LAUNCH = ["--grid", 2, "--block", 64]


def marks(word):
    """For each kernel, the number of its line whose comment has the word, and what follows it."""
    found, kernel = {}, None
    for number, line in enumerate(PLANTED.read_text().splitlines(), 1):
        if start := re.match(r"KERNEL\((\w+)", line):
            kernel = start[1]
        if mark := re.search(rf";  +// {word}(?:: ([\w-]+))?(?:, in (\w+))?$", line):
            found[mark[2] or kernel] = number, mark[1]
    return found


def lines_of(place):
    assert all(frame["file"] == str(PLANTED) for frame in place["frames"])
    return [frame["line"] for frame in place["frames"]]


BUGS, CAUSES = marks("bug"), marks("cause")


def test_every_kernel_has_a_marked_bug():
    assert set(BUGS) == set(re.findall(r"^KERNEL\((\w+)", PLANTED.read_text(), re.MULTILINE))


@pytest.mark.parametrize("kernel", BUGS)
def test_a_planted_bug_is_reported_at_its_line(inspect, cubin_of, kernel):
    line, kind = BUGS[kernel]
    options = LAUNCH + ["--dependent"] * kernel.startswith("dependent")
    process, written = inspect(cubin_of("planted"), kernel, *options, status=1)
    (report,) = written["reports"]
    assert (report["kind"], report["kernel"]) == (kind, kernel)
    assert f"[{kind}]" in process.stderr and f"{PLANTED}:{line}" in process.stderr
    named = lines_of(report["place"])[:1]
    if kernel in CAUSES:
        named += lines_of(report["notes"][0]["place"])[:1]
        wanted = [line, CAUSES[kernel][0]]
        assert named == wanted or (kind == "race" and named == wanted[::-1])
    else:
        assert named == [line]


def test_an_inlined_line_names_its_caller(inspect, cubin_of):
    process, _ = inspect(cubin_of("planted"), "global_overrun", *LAUNCH, status=1)
    inner, outer = BUGS["global_overrun"][0], marks("inlined")["global_overrun"][0]
    assert f"({PLANTED}:{inner}, inlined at {PLANTED}:{outer})" in process.stderr


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_other_chips_have_lines_too(inspect, cubin_of, target):
    cubin = cubin_of("same_value", target=target)
    _, written = inspect(cubin, "racing_in_one_byte", "--block", 128, status=1)
    (frame,) = written["reports"][0]["place"]["frames"]
    assert "racing_in_one_byte" in Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]


def test_reports_do_not_depend_on_the_number_of_cores(inspect, cubin_of, monkeypatch):
    outcomes = []
    for threads in ("1", "4"):
        monkeypatch.setenv("WARPWRIGHT_EMULATOR_THREADS", threads)
        options = ["--grid", 200, "--block", 64, "--keep-going", "--profile"]
        process, written = inspect(cubin_of("planted"), "tile_reused_early", *options, status=1)
        outcomes.append((process.stderr, written))
    assert outcomes[0] == outcomes[1]


def test_a_cubin_without_lines_asks_for_them(inspect, cubin_of):
    cubin = cubin_of("same_value", lines=False)
    process, written = inspect(cubin, "racing_in_one_byte", "--block", 128, status=1)
    assert "-lineinfo" in process.stderr and written["reports"][0]["place"]["frames"] == []


def test_a_run_goes_on_and_a_stray_load_gives_zero(inspect, cubin_of):
    np.save("zeros.npy", np.arange(128, dtype=np.int32))
    process, _ = inspect(cubin_of("planted"), "global_overrun", *LAUNCH, "--keep-going", status=1)
    assert "1 report: 1 out-of-bounds" in process.stderr
    np.testing.assert_array_equal(np.load("fresh.npy"), [*range(1, 128), 0])


def test_repeats_are_counted_and_printed_once(inspect, cubin_of):
    process, written = inspect(
        cubin_of("planted"), "shared_overrun", *LAUNCH, "--keep-going", status=1
    )
    assert [report["times"] for report in written["reports"]] == [64]
    assert process.stderr.count("error:") == 1


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_the_limit_holds_for_printing_alone(inspect, cubin_of, limit):
    options = [*LAUNCH, "--max-reports", limit]
    process, written = inspect(cubin_of("planted"), "missing_barrier", *options, status=1)
    assert sorted(report["kind"] for report in written["reports"]) == ["race", "uninitialized"]
    assert process.stderr.count("error:") == limit
    assert ("unprinted" in process.stderr) == (limit < 2)


def test_a_deadlock_still_ends_the_launch(inspect, cubin_of):
    process, _ = inspect(cubin_of("planted"), "barriers_differ", *LAUNCH, "--keep-going", status=1)
    assert "cannot go on" in process.stderr


READ, WRITE = BUGS["tile_reused_early"][0], CAUSES["tile_reused_early"][0]


@pytest.mark.parametrize(
    ("text", "suppresses"),
    [
        (f"race planted.cu:{READ}", True),
        (f"race reports/planted.cu:{WRITE}", True),
        (f"race {PLANTED}:{WRITE - 1}-{WRITE + 1}", True),
        ("* emulator/*", True),
        ("race *", True),
        ("race kernel:tile_*", True),
        (f'\ufeff# Known.\r\n\r\n  Race\t".\\reports\\planted.cu": {READ}  # Harmless.\r\n', True),
        (f"race planted.cu:{READ + 1}", False),
        ("race anted.cu", False),
        ("race kernel:tile", False),
        ("out_of_bounds planted.cu", False),
    ],
)
def test_a_suppression_goes_by_kind_and_place(inspect, cubin_of, text, suppresses):
    Path("known.txt").write_bytes(text.encode())
    options = [*LAUNCH, "--suppress", "known.txt"]
    process, written = inspect(
        cubin_of("planted"), "tile_reused_early", *options, status=int(not suppresses)
    )
    assert bool(written["suppressed"]) == suppresses != bool(written["reports"])
    assert ("known.txt:1: note: this suppressed nothing" in process.stderr) != suppresses


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("rac a.cu", "'rac' is not a kind"),
        ("deadlock a.cu", "cannot be suppressed"),
        ("race", "the place is missing"),
        ("race kernel:", "the place is missing"),
        ("race a.cu:12:5", "'12:5' is not a line number"),
        ("race a.cu:9-3", "ends before it starts"),
    ],
)
def test_a_wrong_suppression_is_refused_at_its_line(inspect, cubin_of, text, complaint):
    Path("known.txt").write_text(f"race *\n{text}\n")
    options = [*LAUNCH, "--suppress", "known.txt"]
    process, _ = inspect(cubin_of("planted"), "two_writers", *options, status=2)
    assert process.stderr.startswith("known.txt:2: error: ") and complaint in process.stderr


@pytest.mark.parametrize(
    "kernel",
    re.findall(r"^KERNEL\((\w+)", PLANTED.with_name("same_value.cu").read_text(), re.MULTILINE),
)
def test_stores_of_one_value_do_not_race_and_hide_no_race(inspect, cubin_of, kernel):
    races = kernel.startswith("racing")
    for seed in range(6):
        options = ["--block", 128, "--seed", seed, "--keep-going"]
        _, written = inspect(cubin_of("same_value"), kernel, *options, status=int(races))
        assert any(report["kind"] == "race" for report in written["reports"]) == races
        assert races or (np.load("fresh.npy") == 5).all()


@pytest.mark.parametrize("page", ["known.txt", "zeros.npy", "fresh.npy", "out.json"])
def test_an_output_replaces_no_other_file_of_the_command(inspect, cubin_of, page):
    Path("known.txt").write_text("race *\n")
    options = [*LAUNCH, "--suppress", "known.txt", "--page", page]
    process, _ = inspect(cubin_of("planted"), "two_writers", *options, status=2)
    assert f"'{page}' would be overwritten" in process.stderr
