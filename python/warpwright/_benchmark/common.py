"""What both benchmarks need: their options, the GPU's limits, and a file of rows."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..nervana.driver import Context, device_attribute

CHECK_FAILED, BAD_INPUT, MISSING = 1, 2, 3
Record = dict[str, Any]


class Options:
    """From the words name=value of cli/measuring/python_benchmark.cpp."""

    def __init__(self, words: Sequence[str]) -> None:
        pairs = [word.partition("=")[::2] for word in words]
        self.given = given = dict(pairs)
        self.repeats = int(given["repeats"])
        self.csv = Path(given["csv"]) if given["csv"] else None
        self.tuning = [value for name, value in pairs if name == "tuning"]
        self.peer, self.json = "peer" in given, "json" in given

    def some_of(self, flag: str, choices: Sequence[str]) -> list[Any]:
        names = self.given[flag].split(",") if self.given[flag] else choices
        for name in names:
            if name not in choices:
                raise ValueError(f"--{flag} is '{name}', but must be one of {', '.join(choices)}")
        return [*dict.fromkeys(names)]


def peak_rate(dtype: str) -> float:
    """Operations a second, as for `bench gemm`."""
    device = Context.get_device()
    major, minor = device.compute_capability()
    if dtype == "f32":
        per_cycle = 128 if (major, minor) == (8, 0) else 256
    else:
        per_cycle = 2048 if (major, minor) == (8, 0) else {9: 3061, 10: 8192}.get(major, 1024)
    sms = device.get_attribute(device_attribute.MULTIPROCESSOR_COUNT)
    return per_cycle * sms * device.get_attribute(device_attribute.CLOCK_RATE) * 1e3


def peak_bandwidth() -> float:
    """Bytes a second, with two transfers in each cycle of the memory's clock."""
    device = Context.get_device()
    bits = device.get_attribute(device_attribute.GLOBAL_MEMORY_BUS_WIDTH)
    return 2 * bits / 8 * device.get_attribute(device_attribute.MEMORY_CLOCK_RATE) * 1e3


def write_csv(path: Path, records: list[Record]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*records[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    partial.replace(path)
