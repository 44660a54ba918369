"""Checks and times one workload, with our kernels and with PyTorch's."""

import contextlib
import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ... import torch as ours
from ..common import Record, peak_bandwidth, peak_rate
from ..contest import CheckFailed
from . import profiles
from .jobs import Settings
from .steps import Results, Step, is_experts

_Item = TypeVar("_Item")

_SAMPLE_SECONDS = 0.03
# Against float32, our error may be this many times stock's, plus one rounding to bfloat16.
_ERROR_RATIO, _ERROR_FLOOR = 2, 2**-9


@dataclass
class _Side:
    name: str
    run: Callable[[], Results]
    figures: Record = field(default_factory=dict)
    samples: list[float] = field(default_factory=list)
    steps: int = 1  # In a sample.


class Race:
    def __init__(self, step: Step, settings: Settings) -> None:
        self._step, self._settings = step, settings
        self._is_cuda = step.device.type == "cuda"
        self._names = ["ours", "peer"] if settings.has_peer else ["ours"]

    def take_reference(self) -> None:
        """It comes before measure(), while the model is still in float32."""
        torch.backends.cudnn.benchmark = False
        with _floor_of(self._step.model) as self._floors:
            self._reference = self._step(self._step.model)
        self._use_bfloat16()

    def _use_bfloat16(self) -> None:
        self._step.use_bfloat16()
        torch.backends.cudnn.benchmark = True

    def measure(self, mode: str) -> Record:
        sides = [self._start(name, mode) for name in self._names]
        _check(*(side.figures for side in sides))
        for side in in_fair_order(sides, 2 * self._settings.repeats):
            with self._chosen(side.name):
                side.run()
                side.samples.append(self._seconds(side.run, side.steps))
        figures = {"floor_us": 1e6 * sum(self._floors)}
        for side in sides:
            figures[f"{side.name}_us"] = 1e6 * statistics.median(side.samples)
            figures |= {f"{side.name}_{name}": value for name, value in side.figures.items()}
        return figures

    def profile(self) -> str:
        """Of an eager step, with the report of what we served and left."""
        self._use_bfloat16()
        run, times = partial(self._step, self._step.model), {}
        for name in reversed(self._names):  # The report is then of our side.
            with self._chosen(name):
                self._seconds(run, 1)
                ours.report(clear=True)
                times[name] = profiles.times_of(run, self._is_cuda)
        return f"{profiles.tables(times['ours'], times.get('peer'))}\n\n{ours.report()}"

    @contextlib.contextmanager
    def _chosen(self, name: str) -> Iterator[None]:
        if self._settings.by_name:
            self._step.choose_by_name(name == "ours")
        slower = self._settings.slower or None
        with ours.enable(slower=slower) if name == "ours" else contextlib.nullcontext():
            yield

    def _start(self, name: str, mode: str) -> _Side:
        """Takes the first steps, which give all the figures but the time."""
        model = self._step.model
        if mode == "compile":
            # Dynamo keeps a compiled graph for each backend, and so for each side.
            model = torch.compile(model, backend=partial(torch._dynamo.lookup_backend("inductor")))
        side = _Side(name, partial(self._step, model))
        # cuBLAS keeps a workspace for each stream, which must not count as the captured step's.
        stream = torch.cuda.Stream() if mode == "graph" else None
        with self._chosen(name):
            with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
                side.figures["first_s"] = self._seconds(side.run, 1)
            ours.report(clear=True)
            with self._peak_memory(side.figures):
                if stream is not None:
                    side.run = _captured(side.run, stream)
                results = side.run()
            if name == "ours":
                report = ours.report()
                side.figures |= {"served": report.served, "left": report.left}
            side.figures["output_error"] = _error(results[:1], self._reference[:1])
            side.figures["gradient_error"] = _error(results[1:], self._reference[1:])
            del results
            side.steps = math.ceil(_SAMPLE_SECONDS / self._seconds(side.run, 1))
        return side

    @contextlib.contextmanager
    def _peak_memory(self, figures: Record) -> Iterator[None]:
        """The most that is allocated beyond what is held between steps."""
        if not self._is_cuda:
            yield
            return
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield
        figures["peak_mib"] = (torch.cuda.max_memory_allocated() - before) / 2**20

    def _seconds(self, run: Callable[[], Results], steps: int) -> float:
        """By the wall clock, so that the host's time counts wherever the GPU waits for it."""
        wait = torch.cuda.synchronize if self._is_cuda else torch.cpu.synchronize
        wait()
        start = time.perf_counter()
        for _ in range(steps):
            run()
        wait()
        return (time.perf_counter() - start) / steps


def in_fair_order(sides: list[_Item], rounds: int) -> Iterator[_Item]:
    """AB BA BA AB and so on, as in the Thue-Morse sequence.

    Each side then leads equally often. The order has no period either, with which the swings of
    the power limiter could fall in step.
    """
    for index in range(rounds):
        yield from reversed(sides) if index.bit_count() % 2 else sides


def _captured(run: Callable[[], Results], stream: Any) -> Callable[[], Results]:
    gc.collect()  # An earlier step's autograd nodes would run on its stream, outside the capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = run()

    def replay() -> Results:
        graph.replay()
        return results

    return replay


def _error(found: Results, expected: Results) -> float | None:
    """Relative, in the Euclidean norm of all the tensors together."""
    if not expected:
        return None
    pairs = zip(found, expected, strict=True)
    norms = torch.stack(
        [torch.stack([(a.double() - b).norm(), b.double().norm()]) for a, b in pairs]
    )
    difference, whole = norms.norm(dim=0)
    return float(difference / whole)


def _check(our: Record, peer: Record | None = None) -> None:
    for kind in ("output", "gradient"):
        if (error := our[f"{kind}_error"]) is None:
            continue
        if not math.isfinite(error):
            raise CheckFailed(f"the {kind} is not finite")
        if peer and not error <= _ERROR_RATIO * peer[f"{kind}_error"] + _ERROR_FLOOR:
            raise CheckFailed(
                f"the {kind} differs from float32's by {error:.2g}, "
                f"and stock PyTorch's by {peer[f'{kind}_error']:.2g}"
            )


@contextlib.contextmanager
def _floor_of(model: nn.Module) -> Iterator[list[float]]:
    """For each layer that runs, the seconds to multiply by its 16-bit weights, or to read them."""
    floors: list[float] = []
    rate, bandwidth = peak_rate("bf16"), peak_bandwidth()

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if is_experts(layer):
            size = sum(weights[0].numel() for weights in layer.parameters())
            products, read = size * inputs[1].numel(), size * len(inputs[1].unique())
        else:
            products, read = output.numel() * layer.weight[0].numel(), layer.weight.numel()
        passes = 1 + output.requires_grad + inputs[0].requires_grad
        floors.append(passes * max(2 * products / rate, 2 * read / bandwidth))

    with contextlib.ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) or is_experts(layer):
                hooks.enter_context(layer.register_forward_hook(count))
        yield floors
