"""`warpwright bench model`. The suite is too large for the emulator, so it runs toys."""

import csv
import math
import os
import sys
import time

import pytest

from benchmarks import summarize
from warpwright._benchmark.contest import CheckFailed
from warpwright._benchmark.models import command, jobs, suite
from warpwright._benchmark.models.suite import Workload
from warpwright._benchmark.models.worker import Failed, Worker

WORDS = ["model=", "task=", "layout=", "mode=eager", "repeats=1", "csv=", "peer=1"]
TOY = {"num_hidden_layers": 1, "hidden_size": 16, "vocab_size": 16, "head_dim": 8}
TOY |= {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}


def call_here(_worker, _seconds, function, *arguments):
    """In place of Worker.call(), whose process would not know our toys."""
    try:
        return function(*arguments)
    except CheckFailed as failure:
        raise Failed(str(failure)) from None


@pytest.fixture
def use(monkeypatch):
    monkeypatch.setattr(Worker, "call", call_here)
    monkeypatch.setattr(jobs, "_latest", {})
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
    jobs._latest.clear()
    capsys.readouterr()
    assert command.main([*WORDS, "by_name=1"]) == 1
    printed = capsys.readouterr()
    assert "eager: the output differs from float32's" in printed.err and " us" not in printed.out


def test_a_profile_has_both_sides_and_the_report(use, tmp_path):
    use(Workload("vit", "infer", 1, 8, "channels_first"))
    assert command.main([*WORDS, f"profile={tmp_path}", "slower=1"]) == 0
    text = (tmp_path / "vit-infer-1-channels_first.txt").read_text()
    title, by_operator, by_call, report = text.split("\n\n")
    times = {words[2]: words[:2] for words in map(str.split, by_operator.splitlines()[1:])}
    assert title == "vit infer 1 channels_first" and "where we lose most" in by_call
    # PyTorch's kernel calls other operators, whose time must be the convolution's.
    assert [name for name in times if "conv" in name and name != "aten::conv2d"] == [
        "aten::convolution"
    ]
    assert all(float(each) > 0 for each in times["aten::convolution"])
    assert "1 aten::convolution served" in report


def test_a_run_outlasts_failures_ends_with_its_budget_and_resumes(monkeypatch, tmp_path, capsys):
    done, clock = [], [0.0]

    def pretend(_worker, seconds, function, workload, *rest):
        done.append((workload.model, rest[0] if function is jobs.measure else "profile", seconds))
        clock[0] += min(seconds or math.inf, 200)
        if done[-1][:2] == ("vit", "graph") and len(done) == 2 or (seconds or math.inf) < 200:
            raise Failed("it broke")
        sides = {"ours_us": 1000, "peer_us": 1500, "ours_first_s": 1, "peer_first_s": 9}
        return "text" if function is jobs.profile else sides

    workloads = Workload("vit", "train", 1, 8, is_compiled=True), Workload("llama", "decode", 1, 8)
    chosen = dict(zip(workloads, (suite.MODES, ["eager"]), strict=True))
    monkeypatch.setattr(command, "_chosen", lambda _: chosen)
    monkeypatch.setattr(command.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Worker, "call", pretend)
    words = [*WORDS, f"csv={tmp_path}/models.csv", f"profile={tmp_path}", "resume=1"]
    assert command.main([*words, "budget=900"]) == 1
    assert done == [
        *(("vit", "eager", 300), ("vit", "graph", 300), ("llama", "eager", 300)),
        *(("vit", "profile", 300), ("llama", "profile", 100)),
    ]
    assert capsys.readouterr().err.splitlines() == [
        "error: vit train 1, graph: it broke",
        "note: the budget left 2 rows or profiles undone; --resume adds them",
    ]
    assert command.main(words) == 0
    assert done[5:] == [
        ("vit", "graph", None),
        ("llama", "profile", None),
        ("vit", "compile", None),
    ]
    assert "eager: geometric mean 1.50x over 2 workloads" in capsys.readouterr().out

    monkeypatch.setattr(summarize, "RESULTS", tmp_path)
    assert (
        "| llama decode 1 | eager | 1.00 | 1.50 | 1.50 | 1.00 | 9.00 | - |"
        in summarize.models_table()
    )
    assert "| stock PyTorch | 2 | 1.50 | 1.50 | 0 |" in summarize.headline_table()

    (tmp_path / "models.csv").write_text("m,n\n1,2\n")
    assert command.main(words) == 2
    assert "has other columns" in capsys.readouterr().err


def test_the_worker_is_replaced_after_an_error_a_crash_or_a_hang():
    worker = Worker()
    try:
        first = worker.call(None, os.getpid)
        assert worker.call(None, os.getpid) == first != os.getpid()
        with pytest.raises(Failed, match="^ZeroDivisionError"):
            worker.call(None, divmod, 1, 0)
        assert worker.call(None, os.getpid) != first
        with pytest.raises(Failed, match="ended with the status 7"):
            worker.call(None, os._exit, 7)
        with pytest.raises(Failed, match="stopped after 0 s"):
            worker.call(0.1, time.sleep, 1000)
        assert worker.call(None, abs, -3) == 3
    finally:
        worker.stop()


def test_a_worker_whose_answer_comes_too_late_ends_quietly(capfd):
    worker = Worker()
    worker.call(None, abs, 0)
    with pytest.raises(Failed, match="stopped after"):
        worker.call(0.05, time.sleep, 0.2)
    assert capfd.readouterr().err == ""


def test_neither_side_is_favoured_by_its_place():
    pytest.importorskip("torch")
    from warpwright._benchmark.models.race import in_fair_order

    assert "".join(in_fair_order(["A", "B"], 6)) == "ABBABAABBAAB"


def test_the_command_reaches_it(run_command):
    python = {"WARPWRIGHT_PEER_PYTHON": sys.executable, "PYTHONPATH": ""}
    result = run_command("bench", "model", "--model", "gpt", status=2, **python)
    assert "'gpt', but must be one of resnet50" in result.stderr
    result = run_command("bench", "model", "--model", "vit", "--task", "decode", status=2, **python)
    assert "the filters leave no workload" in result.stderr
