"""Times calls on PyTorch's tensors by the method of docs/measuring.md."""

import argparse
import csv
import math
import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

Call: TypeAlias = Callable[[], Sequence[Tensor]]
Shape = TypeVar("Shape")

# As in `warpwright bench`: what a Hopper SM sustains in a cycle, and a copy's share of the bus.
OPERATIONS_PER_CYCLE, BUS_SHARE = 3061, 0.895
REPLAY_US = 500
LONG_CALL_US = 1000
TYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


class Timer:
    def __init__(self, rounds: int) -> None:
        self._cache_bytes: int = torch.cuda.get_device_properties(0).L2_cache_size
        self._rounds = rounds
        self._sweep = torch.ones(self._cache_bytes)
        self._counter = torch.zeros(1)

    def rotation(self, size: int, floor_us: float) -> tuple[int, int]:
        """How many copies of operands of so many bytes there are, and how many calls a replay."""
        copies = 1 if floor_us > LONG_CALL_US else max(math.ceil(2.5 * self._cache_bytes / size), 2)
        return copies, max(math.ceil(REPLAY_US / (floor_us + 2)), copies)

    def times(self, sides: dict[str, list[Call]], count: int) -> dict[tuple[str, bool], float]:
        """The microseconds of a call of each side, apart (True) and back to back (False)."""
        graphs = {("", True): self._capture([list], count, True)}
        for name, calls in sides.items():
            for is_apart in (True, False) if count > 1 else (True,):
                graphs[name, is_apart] = self._capture(calls, count, is_apart)
        samples: dict[tuple[str, bool], list[Any]] = {key: [] for key in graphs}
        for round in range(self._rounds + 1):
            for key in [*graphs][:: -1 if round % 2 else 1]:
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                self._sweep.sum()  # The replay is also queued while this runs.
                start.record()
                graphs[key].replay()
                end.record()
                samples[key].append((start, end))
        torch.cuda.synchronize()
        medians = {
            key: statistics.median(1e3 * start.elapsed_time(end) for start, end in pairs[1:])
            for key, pairs in samples.items()
        }
        spacers = medians.pop(("", True))
        return {key: (us - spacers * key[1]) / count for key, us in medians.items()}

    def _capture(self, calls: Sequence[Call], count: int, is_apart: bool) -> Any:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        results = {}  # While a result is held, the next one goes elsewhere, so outputs rotate too.
        for number in range(count):
            if is_apart:
                self._counter.add_(1)
            results[number % len(calls)] = calls[number % len(calls)]()
        graph.capture_end()
        return graph


def least_us(operations: int, size: int) -> float:
    gpu = torch.cuda.get_device_properties(0)  # Its clocks are in kHz.
    operations_per_us = OPERATIONS_PER_CYCLE * gpu.multi_processor_count * gpu.clock_rate / 1000
    bytes_per_us = BUS_SHARE * gpu.memory_bus_width / 8 * 2 * gpu.memory_clock_rate / 1000
    return float(max(operations / operations_per_us, size / bytes_per_us))


def read_shapes(path: Path, make: Callable[..., Shape]) -> list[Shape]:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return [make(**{name: int(row[name]) for name in row}) for row in csv.DictReader(lines)]


def options_parser(description: str, passes: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shapes", type=Path, action="append", required=True, metavar="FILE")
    parser.add_argument("--passes", nargs="+", choices=passes, default=passes)
    parser.add_argument("--rounds", type=int, default=11, help="samples of each time")
    parser.add_argument("--csv", type=Path, required=True, metavar="FILE")
    return parser


def run(
    parser: argparse.ArgumentParser,
    rows: Callable[[argparse.Namespace], Iterator[dict[str, object]]],
) -> None:
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(3, "PyTorch finds no GPU\n")
    warnings.simplefilter("ignore", UserWarning)  # PyTorch's reasons for refusing a backend.
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    done = []
    for row in rows(options):
        print(*row.values(), flush=True)
        done.append(row)
        with options.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, row, lineterminator="\n")
            writer.writeheader()
            writer.writerows(done)
