"""`warpwright bench model`. The suite is too large for the emulator, so it runs toys."""

import csv
import sys

import pytest

from warpwright._benchmark.models import command, suite
from warpwright._benchmark.models.suite import Workload

WORDS = ["model=", "task=", "layout=", "mode=eager", "repeats=1", "csv=", "peer=1"]
TOY = {"num_hidden_layers": 1, "hidden_size": 16, "vocab_size": 16, "head_dim": 8}
TOY |= {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}


@pytest.fixture
def use(monkeypatch):
    pytest.importorskip("transformers")
    timm = pytest.importorskip("timm")
    small = {"patch_size": 4, "img_size": 8, "embed_dim": 16, "depth": 1, "num_heads": 2}
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name: create(name, num_classes=8, **small))
    experts = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    monkeypatch.setitem(suite.LANGUAGE, "llama", TOY)
    monkeypatch.setitem(suite.LANGUAGE, "qwen3_moe", TOY | experts)
    return lambda *workloads: monkeypatch.setattr(command, "WORKLOADS", workloads)


def test_each_task_is_checked_and_timed(use, tmp_path, capsys):
    use(
        Workload("vit", "train", 2, 8, "channels_last"),
        Workload("vit", "infer", 1, 8, "channels_first"),
        Workload("llama", "train", 1, 4),
        Workload("qwen3_moe", "prefill", 1, 4),
        Workload("qwen3_moe", "decode", 2, 4),
    )
    assert command.main([*WORDS, f"csv={tmp_path}/models.csv"]) == 0
    assert "eager: geometric mean" in capsys.readouterr().out
    with (tmp_path / "models.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["task"] for row in rows] == ["train", "infer", "train", "prefill", "decode"]
    for row in rows:
        assert 0 < float(row["floor_us"]) < float(row["ours_us"])
        assert 0 < float(row["ours_output_error"]) < 0.03
        assert bool(row["ours_gradient_error"]) == (row["task"] == "train")
        assert int(row["ours_served"]) > 0


def test_a_wrong_result_gets_no_row(use, capsys, monkeypatch):
    from warpwright.transformers import _experts

    use(Workload("qwen3_moe", "decode", 2, 4))
    assert command.main([*WORDS, "by_name=1"]) == 0
    monkeypatch.setattr(_experts, "_epilogue_of", lambda _: ("none", "concatenated"))
    monkeypatch.setitem(suite.LANGUAGE["qwen3_moe"], "initializer_range", 0.3)
    capsys.readouterr()
    assert command.main([*WORDS, "by_name=1"]) == 1
    printed = capsys.readouterr()
    assert "eager: the output differs from float32's" in printed.err and " us" not in printed.out


def test_the_command_reaches_it(run_command):
    python = {"WARPWRIGHT_PEER_PYTHON": sys.executable, "PYTHONPATH": ""}
    result = run_command("bench", "model", "--model", "gpt", status=2, **python)
    assert "'gpt', but must be one of resnet50" in result.stderr
    result = run_command("bench", "model", "--model", "vit", "--task", "decode", status=2, **python)
    assert "the filters leave no workload" in result.stderr
