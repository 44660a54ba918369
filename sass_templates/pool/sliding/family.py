"""Maximum and average over 3 x 3 windows that slide down an image."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    minimum,
    pool,
    ptr,
    select,
    u32,
)

from ...common.divisor import divisor
from ..shared import kernels
from ..shared.kernels import Axis, C, D, H, Pooling, W, is_forward

_WINDOW = 3
_THREADS = 128
_PLANES = 4  # That a thread takes side by side, with channels first.

# Fitted to the times of all candidates on an H100.
_STEP_LATENCY_NS = 100
_INSTRUCTIONS_PER_NS_PER_SM = device.per_ns(101.1)  # Of threads.

# By stride, forward and in the gradient: the instructions of a step, and the blocks that the
# registers let an SM hold.
_STEP_INSTRUCTIONS = {1: (50, 530), 2: (75, 580)}
_BLOCKS_PER_SM = {1: (8, 3), 2: (8, 4)}


def _axis_arguments(axis: Axis) -> Arguments:
    numbers = {"size": axis.size, "windows": axis.pooled_size, "pad": axis.pad, "end": axis.end}
    return {name: i32(value) for name, value in numbers.items()}


@dataclass(frozen=True)
class PoolSliding(Pooling):
    stride: Literal[1, 2]
    # What a thread takes of a pixel: 16 bytes of its channels or batch; or, where w is contiguous,
    # its element in each of a few planes.
    access: Literal["depth", "planes"] = "depth"

    @property
    def by_planes(self) -> bool:
        return self.access == "planes"

    @property
    def lanes(self) -> int:
        return _PLANES if self.by_planes else self.packet

    def variant(self) -> Variant:
        name = f"pool_sliding_{self.type}_3x3_stride{self.stride}{'_planes' * self.by_planes}"
        first_row, end_row = self._range(H)
        first_column, end_column = self._range(W)
        columns = define("columns", end_column - first_column)
        most_rows = Knob("rows", [8, 1, 2, 4, 16])
        strips = define("strips", ceil_div(end_row - first_row, most_rows))
        rows = define("strip_rows", ceil_div(end_row - first_row, strips))
        count = define("count", kernels.inputs // (pool.h * pool.w * self.lanes) * strips * columns)
        arguments: Arguments = {
            "input": ptr(pool.input),
            "output_gradient": ptr(pool.output_gradient),
            "result": ptr(pool.result),
            "indices": ptr(select(is_forward, pool.indices, pool.saved_indices)),
            "count": u32(count),
            "depth": divisor(1 if self.by_planes else kernels.depth // self.packet),
            "columns": divisor(columns),
            "strips": divisor(strips),
            "rows": i32(rows),
            "first_row": i32(first_row),
            "end_row": i32(end_row),
            "first_column": i32(first_column),
            "down": _axis_arguments(H),
            "across": _axis_arguments(W),
            "mode": u32(pool.mode),
        }
        return Variant(
            name=name,
            operation="pool",
            supports=[pool.asymmetric_padding, pool.partial_windows, pool.indices_of_maxima],
            tile=(_WINDOW, self.lanes, _WINDOW),
            requires=[
                (pool.type == self.type, f"the type must be {self.type}"),
                (
                    C.is_cut_into(1) & D.is_cut_into(1) & self._fits(H) & self._fits(W),
                    f"windows must be 3 by 3, at a stride of {self.stride}",
                ),
                (pool.mode != "l2", "it computes maxima and averages"),
                (~pool.has_indices | (pool.d == 1), "it has indices only in two dimensions"),
                *self._access_requirements(),
                (
                    (kernels.inputs + kernels.outputs) // (1 if self.by_planes else self.packet)
                    < 2**30,
                    "the tensors must take under 2^30 loads",
                ),
            ],
            cost=self._cost(count, rows, strips),
            steps=[
                Step(
                    kernel=self.kernel(
                        f"{name}_{'forward' if forward else 'gradient'}",
                        "pool/sliding/pool.cu",
                        is_dependent=True,
                        THREADS=_THREADS,
                        BLOCKS_PER_SM=_BLOCKS_PER_SM[self.stride][not forward],
                        STRIDE=self.stride,
                        LANES=self.lanes,
                        BY_PLANES=self.by_planes,
                        IS_FORWARD=forward,
                    ),
                    when=is_forward if forward else ~is_forward,
                    grid=[ceil_div(count, _THREADS)],
                    block=[_THREADS],
                    dependent=1,
                    arguments=arguments,
                )
                for forward in (True, False)
            ],
        )

    def _access_requirements(self) -> list[tuple[Value, str]]:
        if not self.by_planes:
            return self.packet_requirements()
        return [
            (
                (kernels.depth == 1) & (pool.n * pool.c * pool.d % _PLANES == 0),
                f"w must be contiguous, and n * c * d a multiple of {_PLANES}",
            )
        ]

    def _fits(self, axis: Axis) -> Expr:
        return (axis.window == _WINDOW) & (axis.stride == self.stride)

    def _range(self, axis: Axis) -> tuple[Expr, Expr]:
        """Of the outputs; or in the gradient, of the cells that hold a pixel of the input."""
        first = select(is_forward, 0, axis.pad // self.stride)
        end = select(is_forward, axis.pooled_size, ceil_div(axis.pad + axis.size, self.stride))
        return define(f"first_{axis.name}", first), define(f"end_{axis.name}", end)

    def _cost(self, count: Expr, rows: Expr, strips: Expr) -> dict[str, Expr | int]:
        """Long strips repeat little work at their tops, and short ones end a launch evenly."""
        above = select(is_forward | (strips == 1), 0, (_WINDOW - 1) // self.stride)
        steps = define("steps", rows + above + 1)
        instructions = count * steps * select(is_forward, *_STEP_INSTRUCTIONS[self.stride])
        issue = define("issue_ns", instructions // (pool.sm_count * _INSTRUCTIONS_PER_NS_PER_SM))
        memory = self.memory_ns()
        return {
            "launch": 1000,
            # Strips of several rows stream a few percent slower.
            "memory": memory + memory * minimum(rows, 4) // 96,
            "main_loop": maximum(issue - memory, 0) + minimum(issue, memory) // 4,
            "latency": steps * _STEP_LATENCY_NS,
        }
