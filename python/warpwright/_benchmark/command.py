"""Runs the contests that the command line asks for, and reports them."""

import dataclasses
import importlib.util
import json
import statistics
import sys
from collections.abc import Iterable, Sequence

from .. import load_tuning
from .._layouts import LAYOUTS
from ..nervana.driver import Context
from .common import BAD_INPUT, CHECK_FAILED, MISSING, Options, Record, peak_rate, write_csv
from .contest import CheckFailed, Row, measure
from .networks import NETWORKS


class _Options(Options):
    """From the words name=value of cli/verbs/bench_network.cpp."""

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__(words)
        self.network = self.some_of("network", [*NETWORKS])
        self.dtype = self.some_of("dtype", ("f16", "f32"))
        self.layout = self.some_of("layout", LAYOUTS)
        self.batch, self.totals = int(self.given["batch"]), "totals" in self.given


def _record(network: str, dtype: str, row: Row, peak: float) -> Record:
    figures = {"ours_us": row.ours_us, "peer_us": row.peer_us, "ratio": row.ratio}
    figures["floor_us"] = row.operations / peak * 1e6
    return {
        **{"suite": "network", "network": network, "layer": row.layer, "pass": row.step},
        **{"dtype": dtype, "layout": row.layout, "peer_layout": row.peer_layout},
        **{name: value and round(value, 3) for name, value in figures.items()},
    }


def _line(record: Record) -> str:
    text = "{network:<11}{dtype:<4}{layer:<12}{pass:<9}{layout:<15}{ours_us:>10.1f} us"
    if record["peer_us"] is not None:
        text += "   peer {peer_layout:<15}{peer_us:>10.1f} us {ratio:6.2f}x"
    return text.format(**record)


def _summary(records: list[Record], dtype: str) -> Iterable[str]:
    totals = [each for each in records if (each["layer"], each["dtype"]) == ("total", dtype)]
    for label, layouts in {"best layout": LAYOUTS, "batch_last": ["batch_last"]}.items():
        chosen = sorted(
            (each["ratio"], each["network"]) for each in totals if each["layout"] in layouts
        )
        if best := {network: ratio for ratio, network in chosen}:
            worst = min(best, key=best.__getitem__)
            yield (
                f"{dtype}, {label}: geometric mean {statistics.geometric_mean(best.values()):.2f}x "
                f"over {len(best)} networks; the worst is {worst}, {best[worst]:.2f}x"
            )


def _run(options: _Options) -> int:
    for path in options.tuning:
        load_tuning(path)
    records: list[Record] = []
    status = 0
    for dtype in options.dtype:
        for name in options.network:
            network = NETWORKS[name]
            shape = options.batch or network.input[0], *network.input[1:]
            settings = dtype, options.layout, options.peer, options.repeats, not options.totals
            try:
                for row in measure(dataclasses.replace(network, input=shape), *settings):
                    records.append(_record(name, dtype, row, peak_rate(dtype)))
                    if not options.json:
                        print(_line(records[-1]), flush=True)
            except CheckFailed as failure:
                print(f"error: {name}, {dtype}: {failure}", file=sys.stderr)
                status = CHECK_FAILED
            if options.csv and records:
                write_csv(options.csv, records)
        if options.peer and not options.json:
            print(*_summary(records, dtype), sep="\n", flush=True)
    if options.json:
        print(json.dumps(records, indent=2))
    return status


def main(words: Sequence[str]) -> int:
    try:
        options = _Options(words)
        if options.peer and importlib.util.find_spec("torch") is None:
            raise RuntimeError(f"--peer needs PyTorch, which {sys.executable} lacks")
        Context.get_device().make_context()
        return _run(options)
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, OSError | ValueError) else MISSING
