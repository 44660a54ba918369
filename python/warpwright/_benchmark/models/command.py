"""Runs the workloads that the command line asks for, and reports them."""

import csv
import importlib.util
import json
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ... import _native, load_tuning
from ..common import BAD_INPUT, CHECK_FAILED, MISSING, Options, Record, write_csv
from . import jobs
from .suite import LANGUAGE, LAYOUTS, MODES, TASKS, VISION, WORKLOADS, Workload
from .worker import Failed, Worker

_LEAST_PATIENCE = 120  # Seconds, for a new process to import PyTorch and for cuDNN to tune a model.
_NAMES = ["suite", "workload", "mode", "model", "task", "batch", "layout", "gpu"]
_FIGURES = [
    "ours_us", "peer_us", "ratio", "floor_us", "ours_first_s", "peer_first_s",
    "ours_peak_mib", "peer_peak_mib", "ours_output_error", "peer_output_error",
    "ours_gradient_error", "peer_gradient_error", "ours_served", "ours_left",
]  # fmt: skip


def _chosen(options: Options) -> dict[Workload, list[str]]:
    """Each with its modes."""
    models, tasks = options.some_of("model", [*VISION, *LANGUAGE]), options.some_of("task", TASKS)
    layouts, modes = options.some_of("layout", LAYOUTS), options.some_of("mode", MODES)
    if _native.is_emulator():  # PyTorch runs on the CPU then, which has no graphs.
        modes = [mode for mode in modes if mode != "graph"]
    chosen = {
        each: own
        for each in WORKLOADS
        if each.model in models and each.task in tasks and each.layout in ("", *layouts)
        if (own := [mode for mode in modes if mode != "compile" or each.is_compiled])
    }
    if not chosen:
        compiled = ", ".join(str(each) for each in WORKLOADS if each.is_compiled)
        raise ValueError(
            "the filters leave no workload. Vision models train and infer, language models "
            f"prefill and decode, graph needs a GPU, and compile is only for {compiled}"
        )
    libraries = {"timm" if each.model in VISION else "transformers" for each in chosen}
    for library in ("torch", *sorted(libraries)):
        if importlib.util.find_spec(library) is None:
            raise RuntimeError(
                f"these workloads need {library}, which {sys.executable} lacks; "
                "install it, or set WARPWRIGHT_PEER_PYTHON"
            )
    return chosen


def _record(workload: Workload, mode: str, figures: Record) -> Record:
    if "peer_us" in figures:
        figures["ratio"] = figures["peer_us"] / figures["ours_us"]
    return {
        **{"suite": "models", "workload": str(workload), "mode": mode},
        **{name: getattr(workload, name) for name in ("model", "task", "batch", "layout")},
        "gpu": _native.device_name(0),
        **{name: figures.get(name) and round(figures[name], 5) for name in _FIGURES},
    }


def _earlier_records(path: Path | None) -> list[Record]:
    if path is None:
        raise ValueError("--resume needs --csv, the file whose rows it keeps")
    if not path.exists():
        return []
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    if any(list(row) != [*_NAMES, *_FIGURES] or None in row.values() for row in rows):
        raise ValueError(f"{path} has other columns than `bench model` writes; name a new file")
    return [row | {name: json.loads(row[name] or "null") for name in _FIGURES} for row in rows]


def _line(record: Record) -> str:
    text = "{workload:<38}{mode:<8}{ours_us:>10.0f} us, first {ours_first_s:5.2f} s"
    if record["peer_us"] is not None:
        text += "   peer{peer_us:>10.0f} us, first {peer_first_s:5.2f} s {ratio:6.2f}x"
    if record["peer_peak_mib"]:
        text += f"   memory {record['ours_peak_mib'] / record['peer_peak_mib']:.2f}x"
    return text.format(**record)


def _summary(records: list[Record]) -> Iterator[str]:
    for mode in MODES:
        rows = [each for each in records if each["mode"] == mode and each["ratio"]]
        if ratios := {each["workload"]: each["ratio"] for each in rows}:
            worst = min(ratios, key=ratios.__getitem__)
            yield (
                f"{mode}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x over "
                f"{len(ratios)} workloads; the worst is {worst}, {ratios[worst]:.2f}x"
            )


class _Run:
    def __init__(self, options: Options) -> None:
        given = options.given
        self._options, self._worker, self.status = options, Worker(), 0
        self._budget = float(given.get("budget", math.inf))
        self._deadline = time.monotonic() + self._budget
        self._profiles = Path(given["profile"]) if "profile" in given else None
        self._resumes = "resume" in given
        self._settings = jobs.Settings(
            options.peer, "by_name" in given, "slower" in given, options.repeats, (*options.tuning,)
        )
        self.records = _earlier_records(options.csv) if self._resumes else []
        # Bad input is to end the run at once.
        for path in options.tuning:
            load_tuning(path)
        if self._profiles:
            self._profiles.mkdir(parents=True, exist_ok=True)

    def do(self, chosen: dict[Workload, list[str]]) -> None:
        pending = self._pending(chosen)
        try:
            while pending and time.monotonic() < self._deadline:
                workload, job = pending[0]
                try:
                    self._do_job(workload, job)
                except Failed as failure:
                    if time.monotonic() >= self._deadline:
                        break
                    print(f"error: {workload}, {job}: {failure}", file=sys.stderr, flush=True)
                    self.status = CHECK_FAILED
                del pending[0]
        finally:
            self._worker.stop()
        if pending:
            note = (
                f"note: the budget left {len(pending)} rows or profiles undone; --resume adds them"
            )
            print(note, file=sys.stderr)

    def _pending(self, chosen: dict[Workload, list[str]]) -> list[tuple[Workload, str]]:
        """Each with a mode or "profile", in the order of their worth to a run that is cut short.

        Profiles follow the rows that the host's time decides, since the profiler leaves hooks in
        the driver that slow later launches.
        """
        done = {(each["workload"], each["mode"]) for each in self.records}
        pending = [(each, mode) for each in chosen for mode in chosen[each]]
        if self._profiles:
            pending += [(each, "profile") for each in chosen]
            kept = (each for each in chosen if self._resumes and self._profile_of(each).exists())
            done |= {(str(each), "profile") for each in kept}
        pending.sort(key=lambda each: {"profile": 1, "compile": 2}.get(each[1], 0))
        return [(workload, job) for workload, job in pending if (str(workload), job) not in done]

    def _profile_of(self, workload: Workload) -> Path:
        return Path(self._profiles or "", f"{str(workload).replace(' ', '-')}.txt")

    def _do_job(self, workload: Workload, job: str) -> None:
        seconds = self._deadline - time.monotonic()
        if job != "compile":  # One that hangs must leave time for the others.
            seconds = min(seconds, max(self._budget / 3, _LEAST_PATIENCE))
        call = partial(self._worker.call, seconds if math.isfinite(seconds) else None)
        if job == "profile":
            self._profile_of(workload).write_text(call(jobs.profile, workload, self._settings))
            return
        self.records.append(
            _record(workload, job, call(jobs.measure, workload, job, self._settings))
        )
        if self._options.csv:
            write_csv(self._options.csv, self.records)
        if not self._options.json:
            print(_line(self.records[-1]), flush=True)


def main(words: Sequence[str]) -> int:
    try:
        options = Options(words)
        chosen, run = _chosen(options), _Run(options)
        run.do(chosen)
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, OSError | ValueError) else MISSING
    if options.json:
        print(json.dumps(run.records, indent=2))
    elif options.peer:
        print(*_summary(run.records), sep="\n")
    return run.status
