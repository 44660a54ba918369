"""The catch-all: any pooling and its gradient, in any layout, on sm_80 and later."""

from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    define,
    device,
    f32,
    pool,
    ptr,
    select,
    u32,
    u64,
)
from generator.expand.window import strides_of

from ...common.divisor import divisor
from ..shared import kernels
from ..shared.kernels import (
    PACKET_BYTES,
    THREADS,
    Axis,
    C,
    D,
    H,
    Pooling,
    W,
    has_summary,
    is_batch_last,
    is_channels_first,
    is_channels_last,
)

_LAUNCH_NS = 2000
_LOADS_PER_NS_PER_SM = device.per_ns(6.1)  # An estimate, for one thread's load with its arithmetic.


def _shrunk(axis: Axis, factor: Value) -> Axis:
    size = define(f"units_{axis.name}", axis.size // factor)
    pooled_size = define(f"pooled_units_{axis.name}", axis.pooled_size // factor)
    return replace(axis, size=size, pooled_size=pooled_size)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The tensors in units of one load. A thread takes one unit of each of a group of images."""

    images: Expr
    groups: Expr
    axes: tuple[Axis, Axis, Axis, Axis]

    def extents(self, of_output: bool) -> list[Expr]:
        return [axis.pooled_size if of_output else axis.size for axis in self.axes]

    def threads(self, of_output: bool) -> Expr:
        c, d, h, w = self.extents(of_output)
        return self.groups * c * d * h * w

    def arguments(self, of_output: bool) -> Arguments:
        """For a kernel whose threads each own a place in one tensor, and visit the other."""
        c, d, h, w = own = self.extents(of_output)
        visited = strides_of(self.images, *self.extents(not of_output))
        innermost = select(is_channels_last, c, select(is_batch_last, self.groups, 1))
        arguments: dict[str, Argument | Arguments] = {
            "count": u64(self.threads(of_output)),
            "layout": u32(pool.layout),
            "images": u64(self.images),
            "groups": u64(self.groups),
            "own_lane_step": u64(self.groups * strides_of(self.images, *own).n),
            "lane_step": u64(self.groups * visited.n),
            "image_step": u64(visited.n),
            "innermost": divisor(innermost, 64),
            "pixel_step": divisor(visited.w, 64),
        }
        threads = (select(is_channels_last, 1, c), d, h, w)
        for axis, count, step in zip(self.axes, threads, visited[1:], strict=True):
            arguments[axis.name] = {
                "size": u32(axis.size),
                "last_window": u32(axis.pooled_size - 1),
                "window": u32(axis.window),
                "reach": u32(axis.reach),
                "pad": u32(axis.pad),
                "end": u32(axis.end),
                "dilation": divisor(axis.dilation),
                "stride": divisor(axis.stride, 64),
                "threads": divisor(count, 64),
                "step": u64(step),
                "tap_step": u64(select(axis.window > 1, step * axis.dilation, 0)),
            }
        return arguments


@dataclass(frozen=True)
class PoolPortable(Pooling):
    # What one load takes: 16 bytes along the contiguous axis, or one element of an image.
    access: Literal["vector", "element"]

    @property
    def run(self) -> int:
        """The elements in one load."""
        return self.packet if self.access == "vector" else 1

    @property
    def lanes(self) -> int:
        """The windows that a thread takes side by side."""
        return self.run if self.access == "vector" else 4

    @property
    def takes_lp(self) -> bool:
        """Its powers take so long that wider loads would gain nothing."""
        return self.access == "element"

    def variant(self) -> Variant:
        name = f"pool_portable_{self.type}_{self.access}"
        geometry = self._geometry()
        span = sum(
            (axis.reach - 1) * stride
            for axis, stride in zip(geometry.axes, pool.input_strides[1:], strict=True)
        )
        loads = kernels.outputs * pool.j * pool.t * pool.r * pool.s // self.run
        return Variant(
            name=name,
            operation="pool",
            supports=[
                pool.asymmetric_padding,
                pool.partial_windows,
                pool.dilation,
                pool.indices_of_maxima,
                *([pool.any_power] if self.takes_lp else []),
            ],
            tile=(3, self.lanes, 3),
            requires=[
                (pool.type == self.type, f"the type must be {self.type}"),
                *self._vector_requirements(),
                (
                    kernels.inputs + kernels.outputs < 2**38,
                    "the tensors must have under 2^38 elements",
                ),
                (
                    (kernels.is_forward != pool.has_indices)
                    | (pool.mode != "max")
                    | (span < 2**32),
                    "a window must reach across under 2^32 elements",
                ),
            ],
            cost={
                "launch": (1 + has_summary) * _LAUNCH_NS,
                "memory": self.memory_ns()
                + 2 * has_summary * 4 * kernels.outputs // kernels.DRAM_BYTES_PER_NS,
                "main_loop": (1 + has_summary) * loads // (pool.sm_count * _LOADS_PER_NS_PER_SM),
            },
            steps=[
                *self._steps(name, geometry, is_lp=False),
                *(self._steps(f"{name}_lp", geometry, is_lp=True) if self.takes_lp else []),
            ],
        )

    def _steps(self, name: str, geometry: Geometry, is_lp: bool) -> list[Step]:
        def step(source: str, when: Expr, **tensors: Value) -> Step:
            of_output = source == "pool"
            return Step(
                kernel=self.kernel(
                    f"{name}_{source}",
                    f"pool/portable/{source}.cu",
                    is_dependent=False,
                    RUN=self.run,
                    LANES=self.lanes,
                    IS_LP=is_lp,
                ),
                when=when & (pool.any_power.is_used == int(is_lp)),
                grid=[ceil_div(geometry.threads(of_output), THREADS)],
                block=[THREADS],
                arguments={
                    "input": ptr(pool.input),
                    **{tensor: ptr(pointer) for tensor, pointer in tensors.items()},
                    "result": ptr(pool.result),
                    "mode": u32(pool.mode),
                    "power": f32(pool.power),
                    "power_divisor": f32(pool.power_divisor),
                    "geometry": geometry.arguments(of_output),
                },
            )

        summaries = Workspace("summaries", has_summary * 4 * kernels.outputs)
        return [
            step("pool", kernels.is_forward, summaries=pool.null, indices=pool.indices),
            step("pool", has_summary, summaries=summaries, indices=pool.null),
            step(
                "gradient",
                ~kernels.is_forward,
                output_gradient=pool.output_gradient,
                summaries=summaries,
                indices=pool.saved_indices,
            ),
        ]

    def _geometry(self) -> Geometry:
        if self.access == "vector":
            images = define("images", pool.n // select(is_batch_last, self.run, 1))
            c = _shrunk(C, select(is_channels_last, self.run, 1))
            w = _shrunk(W, select(is_channels_first, self.run, 1))
            return Geometry(images, images, (c, D, H, w))
        # Planes that are pooled apart count as images, so that a small batch fills the lanes too.
        planes = select(is_channels_first & C.is_cut_into(1), pool.c, 1)
        images = define("images", pool.n * planes)
        groups = define("groups", ceil_div(images, self.lanes))
        return Geometry(images, groups, (_shrunk(C, planes), D, H, W))

    def _vector_requirements(self) -> list[tuple[Value, str]]:
        if self.access != "vector":
            return []
        others = select(is_channels_last, C.is_cut_into(1) * pool.c, W.is_cut_into(1) * pool.w)
        contiguous = select(is_batch_last, pool.n, others)
        return [
            (
                (contiguous > 0) & (contiguous % self.run == 0),
                f"the contiguous axis must not be pooled, and be a multiple of {self.run}",
            ),
            (~(is_channels_first & pool.has_indices), "it gives no indices with channels first"),
            (kernels.alignment >= PACKET_BYTES, f"pointers must be multiples of {PACKET_BYTES}"),
        ]
