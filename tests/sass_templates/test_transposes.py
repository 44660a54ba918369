"""The shapes of tile that `transpose` takes for narrow matrices, which edge cases leave out."""

import json

import pytest

# Rows and columns. Each spans several tiles, and together they mix packets and elements every way.
SHAPES = [(3, 1400), (1400, 3), (4, 1028), (1028, 4), (49, 132), (132, 49), (1, 4100), (4100, 1)]
TYPES = ["f16,f16", "f32,bf16", "f32,f32", "bf16,f32"]


@pytest.mark.parametrize("rows_in_tile", [64, 32, 128])
def test_narrow_matrices(run_command, tmp_path, rows_in_tile):
    rows = [
        f"2,{m},{n},{TYPES[turn % 4]}\n" for turn, (m, n) in enumerate(SHAPES, rows_in_tile // 64)
    ]
    shapes = tmp_path / "shapes.csv"
    shapes.write_text("".join(["inner,rows,columns,dtype,y_type\n", *rows]))
    options = "--shapes", shapes, "--knobs", f"rows_in_tile={rows_in_tile}", "--json"
    result = run_command("verify", "transpose", "--device", "emulator", *options)
    scores = json.loads(result.stdout)["variants"]
    assert sum(score["runs"] for score in scores) >= len(SHAPES)
    assert not any(score["failures"] for score in scores)
