"""Times experts beside torch._grouped_mm, in bf16, by the method of docs/measuring.md."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch
from racing import Call, Timer, least_us, options_parser, read_shapes, run
from torch import Tensor

import warpwright as ww

# Both sides round once, but add up in another order.
MOST_DIFFERENCE = 0.01


@dataclass(frozen=True)
class Shape:
    experts: int
    rows: int
    n: int
    k: int

    def shares(self) -> list[int]:
        random = np.random.default_rng(0)
        shares = random.multinomial(self.rows, random.dirichlet([2] * self.experts))
        return [int(share) for share in shares]

    def least_bytes(self, name: str) -> int:
        """An expert without rows is not read, but its gradient is written."""
        used = self.experts if name == "weight_gradient" else sum(map(bool, self.shares()))
        return 2 * (used * self.n * self.k + self.rows * (self.n + self.k))


def calls_of(shape: Shape, name: str, ends: Tensor) -> tuple[Call, Call]:
    """Ours and the peer's, on one fresh set of operands."""
    x, dy = (torch.randn(shape.rows, each, dtype=torch.bfloat16) for each in (shape.k, shape.n))
    if name == "weight_gradient":
        return (
            lambda: [ww.experts_weight_gradient(x, dy, ends)],
            lambda: [torch._grouped_mm(dy.T, x, ends)],
        )
    w = torch.randn(shape.experts, shape.n, shape.k, dtype=torch.bfloat16)
    if name == "input_gradient":
        return (
            lambda: [ww.experts_input_gradient(dy, w, ends)],
            lambda: [torch._grouped_mm(dy, w, ends)],
        )
    return lambda: [ww.experts(x, w, ends)], lambda: [torch._grouped_mm(x, w.mT, ends)]


def measure(timer: Timer, shape: Shape, name: str) -> dict[str, object]:
    operations, size = 2 * shape.rows * shape.n * shape.k, shape.least_bytes(name)
    floor_us = least_us(operations, size)
    copies, count = timer.rotation(size, floor_us)
    ends = torch.tensor(shape.shares()).cumsum(0).int()
    pairs = [calls_of(shape, name, ends) for _ in range(copies)]
    for ours, peer in pairs:
        mine, theirs = ours()[0], peer()[0]
        difference = (mine - theirs).norm(dtype=torch.float32) / theirs.norm(dtype=torch.float32)
        if not difference <= MOST_DIFFERENCE:
            sys.exit(f"we differ from the peer by {difference:.2g} on {shape}, {name}")
    times = timer.times({"ours": [p[0] for p in pairs], "peer": [p[1] for p in pairs]}, count)
    ours_us, peer_us = times["ours", True], times["peer", True]
    return {
        "ours_us": f"{ours_us:.2f}",
        "peer_us": f"{peer_us:.2f}",
        "floor_us": f"{floor_us:.2f}",
        "ratio": f"{peer_us / ours_us:.3f}",
        "tflops": f"{operations / ours_us / 1e6:.1f}",
        "ours_chained_us": f"{times.get(('ours', False), ours_us):.2f}",
        "peer_chained_us": f"{times.get(('peer', False), peer_us):.2f}",
    }


def rows(options: argparse.Namespace) -> Iterator[dict[str, object]]:
    timer = Timer(options.rounds)
    for name in options.passes:
        for path in options.shapes:
            for shape in read_shapes(path, Shape):
                row = {"suite": path.stem, **asdict(shape), "pass": name, "dtype": "bf16"}
                yield row | measure(timer, shape, name)
                torch.cuda.empty_cache()


if __name__ == "__main__":
    run(options_parser(__doc__, ["forward", "input_gradient", "weight_gradient"]), rows)
