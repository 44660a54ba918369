"""warpwright bench fusion, on the emulator."""

import csv

import pytest


def test_every_expression_is_checked_and_gets_a_row(run_command, tmp_path):
    shape = ("--rows", 24, "--columns", 40, "--device", "emulator")
    run_command("bench", "fusion", *shape, "--csv", tmp_path / "out.csv", WARPWRIGHT_CACHE=tmp_path)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert len(rows) == 8
    assert {"expression", "dtype", "variant", "ours_us", "peer_us", "floor_us"} <= set(rows[0])
    assert float(rows[0]["floor_us"]) == pytest.approx(24 * 40 * 6 / 3e6, rel=0.01)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "give either --shapes"),
        ("--rows 0 --columns 4", "too few or too many"),
        ("--rows 4 --columns 4 --expression sofmax", "must be one of elementwise"),
        ("--rows 4 --columns 4 --peer --device emulator", "--peer needs a GPU"),
    ],
)
def test_bad_flags(run_command, line, complaint):
    assert complaint in run_command("bench", "fusion", *line.split(), status=2).stderr


def test_the_shape_file_is_never_overwritten(run_command, tmp_path):
    shapes, text = tmp_path / "shapes.csv", "expression,rows,columns\ncopy,4,4\n"
    shapes.write_text(text)
    run_command(
        "bench", "fusion", "--shapes", shapes, "--csv", shapes, "--device", "emulator", status=2
    )
    assert shapes.read_text() == text
