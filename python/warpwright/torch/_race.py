"""For warpwright.tune(): races served calls against PyTorch's own kernels."""

import statistics
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from .. import _native
from ._report import Calls, Report, TensorType, on_clear, report
from ._serving import IS_EMULATED, Hold, Mode, find_operator, is_enabled

_ROUNDS, _CALLS = 5, 10
# A time is a difference of two, so noise can take it to 0, which no file may hold.
_LEAST_US = 0.01


@contextmanager
def watching() -> Iterator[Collection[Calls]]:
    """Serves the slower kinds too, so that they are tuned. At its end it has given the calls."""
    before = set(report().calls)
    calls: dict[object, Calls] = {}

    def note(seen: Report) -> None:
        fresh = (each for each in seen.calls if each.served and each.arguments)
        calls.update(
            {(each.operator, each.arguments): each for each in fresh if each not in before}
        )
        before.clear()

    on_clear.append(note)
    try:
        with Hold(Mode.SUPPORTED if is_enabled() else Mode.OWN_OPERATORS):
            yield calls.values()
    finally:
        on_clear.remove(note)
    note(report())


def run(calls: Collection[Calls], path: Path) -> None:
    for each in calls:
        first = each.arguments[0]
        device = (first[0] if isinstance(first, tuple) else first).device
        with torch.no_grad(), torch.autocast(device.partition(":")[0], enabled=False):
            _race(_remake(each, torch.Generator(device)), device, path)


def _race(call: Callable[[], object], device: str, path: Path) -> None:
    times: dict[Mode, list[float]] = {Mode.NOTHING: [], Mode.FORCED: []}
    for _ in range(_ROUNDS):
        for mode, samples in times.items():
            with Hold(mode):
                samples.append(_microseconds(call, device))
    pytorch, ours = (max(statistics.median(each), _LEAST_US) for each in times.values())
    _native.record_race(ours, pytorch, str(path))


def _remake(calls: Calls, generator: torch.Generator) -> Callable[[], object]:
    """The call again, on data of its own."""

    def make(value: Any) -> Any:
        if isinstance(value, tuple):
            return [make(item) for item in value]
        if not isinstance(value, TensorType):
            return value
        tensor = value.on(value.device)
        if tensor.is_floating_point():
            memory = tensor._base
            memory.copy_(torch.rand(memory.shape, generator=generator, device=value.device))
        return tensor

    operator, values = find_operator(calls.operator), list(map(make, calls.arguments))
    if calls.operator == "aten::_grouped_mm":  # The groups get equal shares.
        a, b, ends = values[:3]
        rows = a.shape[1 if b.ndim == 2 else 0]
        ends.copy_(torch.arange(1, len(ends) + 1) * rows // len(ends))
    keywords = dict(zip((each.name for each in operator._schema.arguments), values, strict=True))
    return lambda: operator(**keywords)


def _microseconds(call: Callable[[], object], device: str) -> float:
    """The GPU's time, with another kernel between the calls, as in a model."""
    call()
    if IS_EMULATED:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e6
    with torch.cuda.device(device):
        between = torch.zeros(1, device=device)
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(3)]
        torch.cuda._sleep(4_000_000)  # The host queues all that follows meanwhile.
        marks[0].record()
        for _ in range(_CALLS):
            between.zero_()
        marks[1].record()
        for _ in range(_CALLS):
            call()
            between.zero_()
        marks[2].record()
        marks[2].synchronize()
        milliseconds = marks[1].elapsed_time(marks[2]) - marks[0].elapsed_time(marks[1])
    return float(milliseconds) * 1000 / _CALLS
