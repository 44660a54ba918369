"""bench and tune, on the emulator: its times mean nothing, but all else is as on a GPU."""

import csv
import json
import math
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

SOUND = ("--variant", "*_none")


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def winners_in(path):
    return path.read_text().count('"hash"')


def test_bench_writes_a_row_a_shape_and_a_row_a_candidate(measure, shapes, tmp_path):
    outputs = ("--csv", tmp_path / "rows.csv", "--candidates", tmp_path / "all.csv", "--json")
    report = json.loads(measure("bench", "--shapes", shapes, *SOUND, "--best", *outputs).stdout)
    rows = rows_of(tmp_path / "rows.csv")
    assert [(row["op"], row["m"], row["dtype"], row["variant"]) for row in rows] == [
        ("nn", m, "f32", "flawed_none") for m in ("8", "9", "3")
    ]
    assert all(float(row["ours_us"]) > 0 and row["peer_us"] == "" for row in rows)
    assert all(float(row["ours_chained_us"]) > 0 and row["peer_chained_us"] == "" for row in rows)
    # The device has 6 SMs of 128 lanes at 1,980 MHz, so arithmetic bounds the first shape.
    assert float(rows[0]["floor_us"]) == pytest.approx(8**3 / (6 * 128 * 1980), rel=1e-3)
    deep = [row["knobs"] for row in rows_of(tmp_path / "all.csv") if row["k"] == "256"]
    assert deep == ["split=1", "split=2", "split=4"]
    gains = [row["untuned_us"] / row["ours_us"] for row in report["rows"]]
    assert report["summaries"][0]["gain_over_untuned"] == pytest.approx(math.prod(gains) ** (1 / 3))


@pytest.mark.parametrize(
    ("verb", "flag"), [("bench", "--csv"), ("bench", "--report"), ("verify", "--csv")]
)
def test_results_never_replace_the_shape_file(measure, shapes, verb, flag):
    before = shapes.read_text()
    assert "the input too" in measure(verb, "--shapes", shapes, flag, shapes, status=2).stderr
    assert shapes.read_text() == before


def test_a_wrong_candidate_is_never_timed(measure, shapes, tmp_path):
    arguments = ("--variant", "*_split", "--best", "--candidates", tmp_path / "all.csv")
    output = measure("bench", "--shapes", shapes, *arguments, status=1).stdout
    assert "FAILED flawed_split split=4" in output
    assert {row["knobs"] for row in rows_of(tmp_path / "all.csv")} == {"split=1", "split=2"}


def test_pruning_follows_the_cost_model(measure):
    output = measure("bench", "-m", 8, "-n", 8, "-k", 8, "--best", "--prune", 1.5).stdout
    assert "flawed_none split=1 (5 not tried)" in output


def test_the_report_stands_alone(measure, shapes, tmp_path):
    hostile = shapes.rename(tmp_path / "a<b>.csv")
    measure("bench", "--shapes", hostile, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "a&#60;b&#62; in f32" in page
    assert not any(word in page for word in ("<script", "src=", "<link", "nan"))
    plot = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    assert len(plot.findall("circle/title")) == 3


def test_a_suite_s_name_stays_text_in_a_spreadsheet(measure, shapes, tmp_path):
    named = shapes.rename(tmp_path / '=SUM(1,"2").csv')
    measure("bench", "--shapes", named, *SOUND, "--set", "alpha=-2", "--csv", tmp_path / "rows.csv")
    row = rows_of(tmp_path / "rows.csv")[0]
    assert (row["suite"], row["alpha"]) == ('\'=SUM(1,"2")', "-2")


def test_bench_refuses_what_it_cannot_do(measure, shapes):
    assert "emulator" in measure("bench", "--shapes", shapes, "--peer", status=2).stderr
    assert "skipped f16" in measure("bench", "--shapes", shapes, "--dtype", "f16", status=2).stdout


def test_tuned_entries_are_used(measure, tmp_path):
    shape = ("-m", 9, "-n", 16, "-k", 256)
    measure("tune", *shape, *SOUND, "--knobs", "split=4", "-o", tmp_path / "t.json")
    report = json.loads(measure("bench", *shape, "--tuning", tmp_path / "t.json", "--json").stdout)
    assert (report["rows"][0]["knobs"], report["rows"][0]["untuned_knobs"]) == (
        "split=4",
        "split=1",
    )


def test_tuning_resumes_until_a_kernel_changes(measure, generate_flawed, shapes, tmp_path):
    arguments = ("--shapes", shapes, *SOUND, "-o", tmp_path / "t.json")
    measure("tune", *arguments, "--shard", "1/2")
    assert "2 of 2 shapes measured" in measure("tune", *arguments).stdout
    assert "has 3 of the shapes already" in measure("tune", *arguments).stdout
    assert "3 of 3 shapes measured" in measure("tune", *arguments, "--again").stdout
    changed = generate_flawed(["none"], revision=1)
    assert "3 of 3 shapes measured" in measure("tune", *arguments, catalog=changed).stdout
    assert winners_in(tmp_path / "t.json") == 3


def test_a_resumed_tuner_keeps_the_earlier_rows(measure, shapes, tmp_path):
    arguments = ("--shapes", shapes, *SOUND, "-o", tmp_path / "t.json", "--csv", tmp_path / "r.csv")
    measure("tune", *arguments, "--shard", "1/2")
    assert "reported in" in measure("tune", *arguments).stdout
    assert [len(rows_of(tmp_path / name)) for name in ("r.csv", "r.2.csv")] == [1, 2]


def test_a_report_never_replaces_another_file_of_the_run(measure, shapes, tmp_path):
    tuning, new = tmp_path / "t.json", tmp_path / "new"
    measure("tune", "-m", 4, "-n", 16, "-k", 16, *SOUND, "-o", tuning)
    before = tuning.read_text()
    for verb, *outputs in [
        ("tune", "-o", tuning, "--csv", tuning),
        ("tune", "-o", new, "--report", f"{tmp_path}/./new"),
        ("tune", "-o", new, "--timings", tuning, "--candidates", tuning),
        ("bench", "--tuning", tuning, "--csv", tuning),
        ("verify", "--tuning", tuning, "--csv", tuning),
        ("bench", "--csv", new, "--report", new),
    ]:
        assert "would be lost" in measure(verb, "--shapes", shapes, *outputs, status=2).stderr
    assert (tuning.read_text(), new.exists()) == (before, False)


def test_merging_refuses_the_options_of_tuning(run_command, tmp_path):
    arguments = ("part.json", "-o", tmp_path / "t.json", "--timings", tmp_path / "times.json")
    assert "not take --timings" in run_command("tune", "merge", *arguments, status=2).stderr


def test_a_killed_tuner_keeps_what_it_had(build_folder, flawed, measure, tmp_path):
    shapes = tmp_path / "long.csv"
    shapes.write_text("m,n,k\n8,8,8\n8,8,12\n512,512,4096\n")
    arguments = ["--shapes", shapes, *SOUND, "-o", tmp_path / "t.json"]
    command = [build_folder / "bin/warpwright", "tune", "--catalog", flawed, *arguments]
    variables = os.environ | {"WARPWRIGHT_DEVICE": "emulator", "WARPWRIGHT_EMULATOR_SMS": "6"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as tuner:
        next(line for line in tuner.stdout if "8x8x12" in line)
        tuner.kill()
    shapes.write_text("m,n,k\n8,8,8\n")
    assert "has 1 of the shapes already" in measure("tune", *arguments).stdout


def test_a_full_disk_leaves_the_tuning_file_whole(build_folder, flawed, measure, shapes, tmp_path):
    tuning = tmp_path / "tuning.json"
    measure("tune", "-m", 4, "-n", 16, "-k", 16, *SOUND, "-o", tuning)
    before, files = tuning.read_text(), set(tmp_path.iterdir())

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))

    command = [build_folder / "bin/warpwright", "tune", "gemm", "--device", "emulator", *SOUND]
    command += ["--catalog", flawed, "--shapes", shapes, "-o", tuning]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_disk)
    assert (result.returncode, "File too large" in result.stderr) == (2, True)
    assert (tuning.read_text(), set(tmp_path.iterdir())) == (before, files)


def test_a_budget_stops_the_tuner_without_failing(measure, shapes, tmp_path):
    output = measure("tune", "--shapes", shapes, "--budget", 1e-9, "-o", tmp_path / "t.json").stdout
    assert "the budget ran out" in output


def test_tuners_on_one_file_lose_nothing(measure, shapes, tmp_path):
    outputs = ("-o", tmp_path / "t.json", "--timings", tmp_path / "times.json")

    def tune(index):
        measure("tune", "--shapes", shapes, *SOUND, "--shard", f"{index}/3", *outputs)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(tune, range(3)))
    assert winners_in(tmp_path / "t.json") == 3
    assert (tmp_path / "times.json").read_text().count("split=1") == 3


@pytest.mark.parametrize("content", ['{"format": "warpwright-tun', '{"name": "mine"}'])
def test_an_unusable_file_is_left_alone(measure, run_command, shapes, tmp_path, content):
    bad, good = tmp_path / "bad.json", tmp_path / "good.json"
    bad.write_text(content)
    result = measure("tune", "--shapes", shapes, "-o", bad, status=2)
    assert "bad.json" in result.stderr
    assert result.stdout == ""
    run_command("tune", "merge", bad, "-o", good, status=2)
    assert bad.read_text() == content
    assert not good.exists()
