"""Global pooling, in which several threads share each window."""

from dataclasses import dataclass

from generator.expand import Knob, Step, Variant, all_of, ceil_div, define, pool, ptr, u32

from ...common.divisor import divisor
from ..shared import kernels
from ..shared.kernels import THREADS, C, D, H, Pooling, W

_LOADS_AT_ONCE = 8
_TRIP_NS = 600
_BLOCKS_PER_SM = 4


@dataclass(frozen=True)
class PoolWhole(Pooling):
    def variant(self) -> Variant:
        name = f"pool_whole_{self.type}"
        runs = Knob("runs", [4, 1, 2, 8, 16, 32, 128])
        pixels = define("pixels", pool.d * pool.h * pool.w)
        run_pixels = define("run_pixels", ceil_div(pixels, runs))
        count = define("count", kernels.outputs // self.packet)
        blocks = define("blocks", ceil_div(count, THREADS // runs))
        step = Step(
            kernel=self.kernel(
                name, "pool/whole/pool.cu", is_dependent=True, AT_ONCE=_LOADS_AT_ONCE
            ),
            grid=[blocks],
            block=[THREADS // runs, runs],
            dependent=1,
            arguments={
                "input": ptr(pool.input),
                "output_gradient": ptr(pool.output_gradient),
                "result": ptr(pool.result),
                "count": u32(count),
                "depth": divisor(kernels.depth // self.packet),
                "pixels": u32(pixels),
                "run_pixels": u32(run_pixels),
                "mode": u32(pool.mode),
                "is_forward": u32(kernels.is_forward),
            },
        )
        is_whole = all_of(
            *((x.window == x.size) & (x.pad == 0) & (x.pooled_size == 1) for x in (D, H, W))
        )
        waves = ceil_div(blocks, pool.sm_count * _BLOCKS_PER_SM)
        return Variant(
            name=name,
            operation="pool",
            supports=[pool.asymmetric_padding, pool.partial_windows],
            tile=(3, self.packet, 3),
            requires=[
                (pool.type == self.type, f"the type must be {self.type}"),
                (C.is_cut_into(1) & is_whole, "one window must cover the image exactly"),
                *self.packet_requirements(),
                (kernels.inputs // self.packet < 2**30, "the input must take under 2^30 loads"),
            ],
            cost={
                "launch": 1000,
                "memory": self.memory_ns(),
                "latency": waves * (ceil_div(run_pixels, _LOADS_AT_ONCE) * _TRIP_NS + 20 * runs),
            },
            steps=[step],
        )
