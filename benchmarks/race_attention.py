"""Times attention beside cuDNN and FlashAttention-2, by the method of docs/measuring.md.

Both peers are reached through PyTorch, so all three run in one process, on the same data.
"""

import argparse
import csv
import math
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpwright as ww

Call: TypeAlias = Callable[[], Sequence[Tensor]]

# As in `warpwright bench`: what a Hopper SM sustains in a cycle, and a copy's share of the bus.
OPERATIONS_PER_CYCLE, BUS_SHARE = 3061, 0.895
REPLAY_US = 500
LONG_CALL_US = 1000
# The peers' backward passes round as we do, but in another order.
MOST_DIFFERENCE = 0.02
PEERS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}
TYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


@dataclass(frozen=True)
class Shape:
    batch: int
    heads: int
    kv_heads: int
    q_len: int
    kv_len: int
    head_dim: int
    causal: int

    @property
    def is_decoding(self) -> bool:
        return self.q_len <= 16

    def operations(self, is_backward: bool) -> int:
        pairs = self.q_len * (self.q_len + 1) // 2 if self.causal else self.q_len * self.kv_len
        return (10 if is_backward else 4) * self.batch * self.heads * self.head_dim * pairs

    def least_bytes(self, is_backward: bool) -> int:
        rows = self.heads * self.q_len + self.kv_heads * self.kv_len
        return (8 if is_backward else 4) * self.batch * rows * self.head_dim

    def operands(self, dtype: torch.dtype) -> list[Tensor]:
        """q, k, v and the output's gradient."""
        queries, keys = (self.heads, self.q_len), (self.kv_heads, self.kv_len)
        shapes = [(self.batch, *each, self.head_dim) for each in (queries, keys, keys, queries)]
        return [torch.randn(shape, dtype=dtype) for shape in shapes]


def ours(shape: Shape, is_backward: bool, operands: Sequence[Tensor]) -> Call:
    q, k, v, gradient = operands
    causal = bool(shape.causal)
    if not is_backward:
        return lambda: [ww.attention(q, k, v, causal=causal)]
    o, lse = ww.attention(q, k, v, causal=causal, return_lse=True)
    return partial(ww.attention_gradient, q, k, v, o, lse, gradient, causal=causal)


def peer(
    name: str, is_folded: bool, shape: Shape, is_backward: bool, operands: Sequence[Tensor]
) -> Call:
    """Folding makes the heads that share a key head into the queries of one head."""
    if name == "flash2":  # In any other order of the axes, its backward pass copies.
        operands = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in operands]
    q, k, v, gradient = operands
    if is_folded:
        q = q.reshape(shape.batch, shape.kv_heads, -1, shape.head_dim)

    def attend(*inputs: Tensor) -> Tensor:
        with sdpa_kernel(PEERS[name]):
            return torch.nn.functional.scaled_dot_product_attention(
                *inputs, is_causal=bool(shape.causal), enable_gqa=q.shape[1] != k.shape[1]
            )

    if not is_backward:
        return lambda: [attend(q, k, v)]
    with torch.enable_grad():
        o = attend(*(each.detach().requires_grad_() for each in (q, k, v)))
    # The node alone runs in this thread's stream, with nothing of autograd's engine around it.
    assert "ScaledDotProduct" in o.grad_fn.name(), o.grad_fn.name()
    return lambda: o.grad_fn(gradient)[:3]


def contenders(
    shape: Shape, is_backward: bool, copies: Sequence[Sequence[Tensor]], peers: Sequence[str]
) -> Iterator[tuple[str, list[Call]]]:
    """Each has run once on every copy, and agrees with ours."""
    calls = [ours(shape, is_backward, each) for each in copies]
    expected = [call() for call in calls][-1]
    yield "ours", calls
    can_fold = shape.is_decoding and shape.heads != shape.kv_heads and not shape.causal
    for name in peers:
        for is_folded in (False, True) if can_fold else (False,):
            try:
                calls = [peer(name, is_folded, shape, is_backward, each) for each in copies]
                results = [call() for call in calls][-1]
            except RuntimeError as error:
                print(f"{name} does not run {shape}: {error}", file=sys.stderr)
                continue
            for mine, theirs in zip(expected, results, strict=True):
                difference = (mine.float() - theirs.reshape(mine.shape)).norm() / theirs.norm()
                if not difference <= MOST_DIFFERENCE:
                    sys.exit(f"we differ from {name} by {difference:.2g} on {shape}")
            yield name + (" folded" if is_folded else ""), calls


class Timer:
    def __init__(self, rounds: int) -> None:
        self.cache_bytes: int = torch.cuda.get_device_properties(0).L2_cache_size
        self._rounds = rounds
        self._sweep = torch.ones(self.cache_bytes)
        self._counter = torch.zeros(1)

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


def measure(
    timer: Timer, shape: Shape, is_backward: bool, dtype: torch.dtype, peers: Sequence[str]
) -> dict[str, object]:
    operations, size = shape.operations(is_backward), shape.least_bytes(is_backward)
    floor_us = least_us(operations, size)
    copies = 1 if floor_us > LONG_CALL_US else max(math.ceil(2.5 * timer.cache_bytes / size), 2)
    count = max(math.ceil(REPLAY_US / (floor_us + 2)), copies)
    operands = [shape.operands(dtype) for _ in range(copies)]
    sides = dict(contenders(shape, is_backward, operands, peers))
    times = timer.times(sides, count)

    def fastest(prefix: str) -> str:
        names = [name for name in sides if name != "ours" and name.startswith(prefix)]
        return min(names, key=lambda name: times[name, True], default="")

    def us(name: str, is_apart: bool = True) -> str:
        return f"{times.get((name, is_apart), times[name, True]):.2f}" if name else ""

    rival = fastest("")
    return {
        "ours_us": us("ours"),
        "peer_us": us(rival),
        "floor_us": f"{floor_us:.2f}",
        "ratio": f"{times[rival, True] / times['ours', True]:.3f}" if rival else "",
        "tflops": f"{operations / times['ours', True] / 1e6:.1f}",
        "peer": rival,
        **{f"{name}_us": us(fastest(name)) for name in PEERS},
        "ours_chained_us": us("ours", False),
        "peer_chained_us": us(rival, False),
    }


def read_shapes(path: Path) -> list[Shape]:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return [Shape(**{name: int(row[name]) for name in row}) for row in csv.DictReader(lines)]


def rows(options: argparse.Namespace) -> Iterator[dict[str, object]]:
    timer = Timer(options.rounds)
    for name in options.passes:
        for path in options.shapes:
            for shape in read_shapes(path):
                if name == "backward" and shape.is_decoding:
                    continue
                row = {"suite": path.stem, **asdict(shape), "pass": name, "dtype": options.dtype}
                dtype = TYPES[options.dtype]
                yield row | measure(timer, shape, name == "backward", dtype, options.peers)
                torch.cuda.empty_cache()


def main() -> None:
    passes = ["forward", "backward"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=Path, action="append", required=True, metavar="FILE")
    parser.add_argument("--dtype", choices=TYPES, default="bf16")
    parser.add_argument("--passes", nargs="+", choices=passes, default=passes)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--rounds", type=int, default=11, help="samples of each time")
    parser.add_argument("--csv", type=Path, required=True, metavar="FILE")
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


if __name__ == "__main__":
    main()
