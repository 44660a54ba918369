"""Checks and times one network in one type."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._layouts import Layout
from ..nervana import driver
from . import ours
from .networks import Network, forward_operations, output_shape

# Of the scores and of a weight gradient. Rounding flips some ReLUs and maxima, each of which moves
# a gradient by a whole term, so its error is near the root of the scores'.
_TOLERANCES = {"f16": (2e-2, 0.3), "f32": (2e-4, 0.1)}


class CheckFailed(Exception):
    pass


@dataclass(frozen=True)
class Row:
    layer: str  # Or "total".
    step: str  # "forward", "backward", "update" or "all".
    layout: Layout
    operations: int
    ours_us: float
    peer_layout: Layout | None = None
    peer_us: float | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.peer_us is None else self.peer_us / self.ours_us


def median_times(works: Sequence[ours.Work], repeats: int) -> list[float]:
    """In microseconds. They take turns, so that each meets the same clocks and caches."""
    events = []
    for work in [*works] * (repeats + 1):
        start = driver.Event().record()
        work()
        events.append((start, driver.Event().record()))
        driver.Context.synchronize()
    times = [1e3 * end.time_since(start) for start, end in events[len(works) :]]
    return [statistics.median(times[index :: len(works)]) for index in range(len(works))]


def measure(
    network: Network,
    dtype: str,
    layouts: Sequence[Layout],
    has_peer: bool,
    repeats: int,
    by_layer: bool,
) -> Iterator[Row]:
    """A total for each layout, and then the fastest layout's layers. The peer is in its fastest."""
    if has_peer:
        from . import peer

        peer.release_memory()
    models = [ours.Training(network, dtype, layout) for layout in layouts]
    peers = [peer.Training(network, models[0], each) for each in peer.LAYOUTS] if has_peer else []
    # On CUDA, PyTorch 2.11 gets a padded average pool's gradient wrong when the channels are last.
    reference = next((each for each in peers if each.layout == "channels_first"), None)
    for model in models:
        model.find_gradients()
        if not np.isfinite(model.scores.get()).all():
            raise CheckFailed(f"in {model.layout}, the scores are not finite")
        errors = reference.errors(model) if reference else (0, 0)
        if not all(error <= most for error, most in zip(errors, _TOLERANCES[dtype], strict=True)):
            raise CheckFailed(
                f"in {model.layout}, the scores differ from PyTorch's by {errors[0]:.2g}, "
                f"and a weight gradient by {errors[1]:.2g}"
            )

    times = median_times([each.step for each in models] + [each.step for each in peers], repeats)
    our_times, peer_times = times[: len(models)], times[len(models) :]
    peer_us = min(peer_times, default=None)
    rival = None if peer_us is None else peers[peer_times.index(peer_us)]
    rival_layout = None if rival is None else rival.layout
    counts = _operations(network)
    total = sum(sum(each.values()) for each in counts)
    for model, time in zip(models, our_times, strict=True):
        yield Row("total", "all", model.layout, total, time, rival_layout, peer_us)
    if not by_layer:
        return

    best = models[our_times.index(min(our_times))]
    rival_passes = None if rival is None else rival.passes()
    for index, (layer, passes) in enumerate(zip(network.layers, best.passes, strict=True)):
        theirs = {} if rival_passes is None else next(rival_passes)
        for step, calls in passes.items():
            if calls:
                time, *other = median_times(
                    [ours.in_turn(calls), *filter(None, [theirs.get(step)])], repeats
                )
                name = f"{type(layer).__name__.lower()}{index + 1}"
                yield Row(name, step, best.layout, counts[index][step], time, rival_layout, *other)


def _operations(network: Network) -> list[dict[str, int]]:
    counts = []
    for index, layer in enumerate(network.layers):
        forward = forward_operations([layer], output_shape(network.layers[:index], network.input))
        gradients = 2 if index else 1  # The images need none.
        counts.append({"forward": forward, "backward": gradients * forward, "update": 0})
    return counts
