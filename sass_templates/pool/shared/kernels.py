"""What the pooling families share: the axes, the types and the cost of moving the tensors."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Expr,
    Family,
    Kernel,
    Value,
    define,
    device,
    minimum,
    one_of,
    pool,
    select,
)

THREADS = 256
PACKET_BYTES = 16
DRAM_BYTES_PER_NS = device.bandwidth(97)

is_forward = pool.pass_ == "forward"
is_channels_last = pool.layout == "channels_last"
is_channels_first = pool.layout == "channels_first"
is_batch_last = pool.layout == "batch_last"
alignment = minimum(pool.align_input, pool.align_result, pool.align_output_gradient)
inputs = pool.n * pool.c * pool.d * pool.h * pool.w
outputs = pool.n * pool.k * pool.m * pool.p * pool.q
# The contiguous elements of one pixel.
depth = define("depth", select(is_channels_last, pool.c, select(is_batch_last, pool.n, 1)))
# Whether this is a gradient that needs each window's winner or norm, and so reads the input.
has_summary = define("has_summary", ~is_forward & one_of(pool.mode, "max", "l2"))


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    size: Expr
    pooled_size: Expr
    window: Expr
    pad: Expr
    stride: Expr

    def is_cut_into(self, window: int) -> Expr:
        """Whether windows of that size cover it exactly. With 1, the axis is not pooled."""
        is_regular = (self.window == window) & (self.stride == window) & (self.pad == 0)
        return is_regular & (self.size % window == 0)


C = Axis("c", pool.c, pool.k, pool.j, pool.pad_c, pool.stride_c)
D = Axis("d", pool.d, pool.m, pool.t, pool.pad_d, pool.stride_d)
H = Axis("h", pool.h, pool.p, pool.r, pool.pad_h, pool.stride_h)
W = Axis("w", pool.w, pool.q, pool.s, pool.pad_w, pool.stride_w)


@dataclass(frozen=True)
class Pooling(Family):
    type: Literal["f32", "f16", "bf16"]

    @property
    def size(self) -> int:
        return ELEMENT_TYPES[self.type].bits // 8

    @property
    def packet(self) -> int:
        """The elements in the widest load."""
        return PACKET_BYTES // self.size

    def kernel(self, name: str, template: str, target: str, **macros: int) -> Kernel:
        shared = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, "THREADS": THREADS}
        return Kernel(name, template, target, shared | macros)

    def packet_requirements(self) -> list[tuple[Value, str]]:
        """For a kernel that loads packets of a pixel's channels or batch."""
        return [
            (depth % self.packet == 0, f"c or n must be contiguous, in multiples of {self.packet}"),
            (alignment >= PACKET_BYTES, f"pointers must be multiples of {PACKET_BYTES}"),
        ]

    def memory_ns(self) -> Expr:
        return ((1 + has_summary) * inputs + outputs) * self.size // DRAM_BYTES_PER_NS
