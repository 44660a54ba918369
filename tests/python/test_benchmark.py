"""`warpwright bench network`. The six networks are too large for the emulator, so it runs a toy."""

import csv
import sys

import pytest

from warpwright._benchmark import command, ours
from warpwright._benchmark.networks import (
    NETWORKS,
    Conv,
    Dense,
    Inception,
    Network,
    Pool,
    forward_operations,
    output_shape,
)

BLOCK = Inception(
    [[Conv(4, 1)], [Pool(3, 1, 1)], [Pool(3, 1, 1, "average_with_padding"), Conv(4, 1)]]
)
TOY = Network((2, 2, 6, 6), [Conv(4, 3), Pool(2, 2), BLOCK, Dense(6), Dense(3, relu=False)])


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(NETWORKS, "toy", TOY)
    return ["network=toy", "dtype=f32", "layout=", "batch=0", "repeats=1", "csv="]


def test_the_networks_are_nervanagpus():
    published = {"alexnet": 178.275, "overfeat": 716.09, "vgg-a": 969.605, "vgg-e": 2508.545}
    for name, gflop in (published | {"googlenet1": 405.16}).items():
        network = NETWORKS[name]
        assert forward_operations(network.layers, network.input) / 1e9 == pytest.approx(gflop, 2e-5)
    network = NETWORKS["googlenet2"]
    assert output_shape(network.layers[:-2], network.input) == (128, 1024, 7, 7)


def test_rows_for_layers_and_the_total(toy, tmp_path):
    assert command.main([*toy, "layout=batch_last", f"csv={tmp_path}/out.csv"]) == 0
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    steps = [(row["layer"], row["pass"]) for row in rows]
    assert steps[:4] == [
        ("total", "all"),
        *(("conv1", x) for x in ("forward", "backward", "update")),
    ]
    assert len(steps) == 15
    assert all(float(row["ours_us"]) > 0 for row in rows)


def test_results_are_checked_against_pytorch(toy, capsys, monkeypatch):
    pytest.importorskip("torch")
    assert command.main([*toy, "peer=1"]) == 0
    assert "f32, batch_last: geometric mean" in capsys.readouterr().out
    monkeypatch.setattr(ours, "_LOSS_GRADIENT", "y - onehot(labels, axis=1)")
    assert command.main([*toy, "peer=1", "layout=channels_last"]) == 1
    assert "differ from PyTorch's" in capsys.readouterr().err


def test_the_command_reaches_it(run_command):
    python = {"WARPWRIGHT_PEER_PYTHON": sys.executable, "PYTHONPATH": ""}
    result = run_command("bench", "network", "--network", "lenet", status=2, **python)
    assert "'lenet', but must be one of alexnet" in result.stderr
