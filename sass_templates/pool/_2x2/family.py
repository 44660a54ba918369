"""Pooling that halves an image's height and width, in one pass over memory."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Step, Variant, ceil_div, maximum, pool, ptr, u32

from ...common.divisor import divisor
from ..shared import kernels
from ..shared.kernels import THREADS, C, D, H, Pooling, W, depth


@dataclass(frozen=True)
class Pool2x2(Pooling):
    # What one load takes: 16 bytes of a pixel's channels or batch; or, where w is contiguous, 16
    # bytes of a row or the two elements that a window has in it.
    access: Literal["depth", "row", "pair"]

    @property
    def run(self) -> int:
        """The elements in one load of the input."""
        return 2 if self.access == "pair" else self.packet

    @property
    def windows(self) -> int:
        """Of one item."""
        return self.run if self.access == "depth" else self.run // 2

    def items(self, is_forward: bool) -> int:
        """Of one thread. These were the fastest on an H200."""
        if self.access != "pair":
            return 1
        return 4 if is_forward else 2

    def variant(self) -> Variant:
        name = f"pool_2x2_{self.type}_{self.access}"
        if self.access == "depth":
            fits = (depth % self.run == 0, f"c or n must be contiguous, in multiples of {self.run}")
        else:
            is_row = (depth == 1) & (pool.w % self.run == 0)
            fits = (is_row, f"w must be contiguous, and a multiple of {self.run}")
        alignment = self.run * self.size
        return Variant(
            name=name,
            operation="pool",
            supports=[pool.asymmetric_padding, pool.partial_windows],
            tile=(2, self.run, 2),
            requires=[
                (pool.type == self.type, f"the type must be {self.type}"),
                (
                    C.is_cut_into(1) & D.is_cut_into(1) & H.is_cut_into(2) & W.is_cut_into(2),
                    "windows of 2 by 2 must cover the image exactly",
                ),
                fits,
                (kernels.alignment >= alignment, f"pointers must be multiples of {alignment}"),
                (kernels.inputs // self.run < 2**31, "the input must take under 2^31 loads"),
            ],
            cost={"launch": 1000 if self.access != "pair" else 1200, "memory": self.memory_ns()},
            steps=[self._step(name, is_forward) for is_forward in (True, False)],
        )

    def _step(self, name: str, is_forward: bool) -> Step:
        count = kernels.outputs // self.windows
        name += "_forward" if is_forward else "_gradient"
        return Step(
            kernel=self.kernel(
                name,
                "pool/_2x2/pool.cu",
                is_dependent=True,
                IS_FORWARD=is_forward,
                BY_DEPTH=self.access == "depth",
                RUN=self.run,
                ITEMS=self.items(is_forward),
            ),
            when=kernels.is_forward if is_forward else ~kernels.is_forward,
            grid=[ceil_div(count, THREADS * self.items(is_forward))],
            block=[THREADS],
            dependent=1,
            arguments={
                "input": ptr(pool.input),
                "output_gradient": ptr(pool.output_gradient),
                "result": ptr(pool.result),
                "count": u32(count),
                "row_items": divisor(pool.q * depth // self.windows),
                "pixel_items": divisor(maximum(depth // self.run, 1)),
                "mode": u32(pool.mode),
            },
        )
