"""Where a step's GPU time goes, by operator, on our side and on the peer's."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.profiler import DeviceType, ProfilerActivity

from ... import _native

# Microseconds, by an operator's name and its tensors' shapes.
Times = Counter[tuple[str, str]]

_MOST_OPERATORS, _MOST_CALLS = 30, 20


def times_of(run: Callable[[], object], is_cuda: bool) -> Times:
    """On the emulator they are the host's times."""
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * is_cuda]
    with torch.profiler.profile(
        activities=activities, record_shapes=True, acc_events=True
    ) as taken:
        run()
        (torch.cuda if is_cuda else torch.cpu).synchronize()
    served = {name.partition(".")[0] for name in _native.served_operators()}
    times, of_kernels = Times(), 0
    for event in taken.events():
        if event.device_type != DeviceType.CPU:
            of_kernels += 0 if event.is_user_annotation else event.device_time_total
        elif own := event.self_device_time_total if is_cuda else event.self_cpu_time_total:
            owner = _owner_of(event, served)
            shapes = " ".join(str(shape) for shape in owner.input_shapes or [] if shape)
            times[owner.name, shapes] += own
    if (rest := of_kernels - times.total()) >= 1:
        times["(kernels outside any operator)", ""] = rest
    return times


def _owner_of(event: Any, served: set[str]) -> Any:
    """All that an operator which we serve calls counts as its own, so that the sides compare."""
    owner = event
    while (event := event.cpu_parent) is not None:
        owner = event if event.name in served else owner
    return owner


def tables(ours: Times, peer: Times | None) -> str:
    """The operators that take longest, and then the calls at which we lose most."""
    sides = {"ours": ours} if peer is None else {"ours": ours, "peer": peer}
    by_operator = {name: Counter[str]() for name in sides}
    by_call = {name: Counter[str]() for name in sides}
    for name, times in sides.items():
        for (operator, shapes), time in times.items():
            by_operator[name].update({operator: time, "all": time})
            by_call[name][f"{operator} {shapes}"] += time

    longest = sum(by_operator.values(), Counter[str]())
    lines = [*_table("operator", by_operator, longest, _MOST_OPERATORS)]
    if peer is not None:
        losses = by_call["ours"] - by_call["peer"]
        lines += ["", *_table("where we lose most", by_call, losses, _MOST_CALLS)]
    return "\n".join(lines)


def _table(
    title: str, sides: dict[str, Counter[str]], rank: Counter[str], rows: int
) -> Iterator[str]:
    yield "".join(f"{name:>7} us" for name in sides) + f"  {title}"
    for key in sorted(rank, key=lambda key: (-rank[key], key))[:rows]:
        yield "".join(f"{times[key]:10.0f}" for times in sides.values()) + f"  {key}"
