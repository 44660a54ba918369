"""Runs the workloads that the command line asks for, and reports them."""

import gc
import importlib.util
import json
import statistics
import sys
from collections.abc import Iterator, Sequence

from ... import _native, load_tuning
from ...nervana.driver import Context
from ..common import BAD_INPUT, CHECK_FAILED, MISSING, Options, Record, write_csv
from ..contest import CheckFailed
from .suite import LANGUAGE, LAYOUTS, MODES, TASKS, VISION, WORKLOADS, Workload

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
        **{name: figures.get(name) and round(figures[name], 5) for name in _FIGURES},
    }


def _line(record: Record) -> str:
    text = "{workload:<38}{mode:<8}{ours_us:>10.0f} us, first {ours_first_s:5.2f} s"
    if record["peer_us"] is not None:
        text += "   peer{peer_us:>10.0f} us, first {peer_first_s:5.2f} s {ratio:6.2f}x"
    if record["peer_peak_mib"]:
        text += f"   memory {record['ours_peak_mib'] / record['peer_peak_mib']:.2f}x"
    return text.format(**record)


def _summary(records: list[Record]) -> Iterator[str]:
    for mode in MODES:
        if ratios := {each["workload"]: each["ratio"] for each in records if each["mode"] == mode}:
            worst = min(ratios, key=ratios.__getitem__)
            yield (
                f"{mode}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x over "
                f"{len(ratios)} workloads; the worst is {worst}, {ratios[worst]:.2f}x"
            )


def _run(options: Options, chosen: dict[Workload, list[str]]) -> int:
    from .race import Race
    from .steps import make_step

    Context.get_device().make_context()
    for path in options.tuning:
        load_tuning(path)
    records: list[Record] = []
    status = 0
    for workload, modes in chosen.items():
        step = make_step(workload, "cpu" if _native.is_emulator() else "cuda")
        race = Race(step, options.peer, "by_name" in options.given)
        for mode in modes:
            try:
                records.append(_record(workload, mode, race.measure(mode, options.repeats)))
            except (CheckFailed, RuntimeError) as failure:  # The other rows are still of use.
                print(f"error: {workload}, {mode}: {failure}", file=sys.stderr)
                status = CHECK_FAILED
                continue
            if options.csv:
                write_csv(options.csv, records)
            if not options.json:
                print(_line(records[-1]), flush=True)
        del step, race
        gc.collect()
    if options.json:
        print(json.dumps(records, indent=2))
    elif options.peer:
        print(*_summary(records), sep="\n")
    return status


def main(words: Sequence[str]) -> int:
    try:
        options = Options(words)
        return _run(options, _chosen(options))
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, OSError | ValueError) else MISSING
