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
alignment = minimum(
    pool.align_input,
    pool.align_result,
    pool.align_output_gradient,
    pool.align_indices,
    pool.align_saved_indices,
)
inputs = pool.n * pool.c * pool.d * pool.h * pool.w
outputs = pool.n * pool.k * pool.m * pool.p * pool.q
# The contiguous elements of one pixel.
depth = define("depth", select(is_channels_last, pool.c, select(is_batch_last, pool.n, 1)))
# Whether this is a gradient that needs each window's winner or norm, and so reads the input.
has_summary = define("has_summary", ~is_forward & pool.needs_input)


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    size: Expr
    pooled_size: Expr
    window: Expr
    pad: Expr
    stride: Expr
    extra_pad: Expr
    dilation: Expr

    @property
    def reach(self) -> Expr:
        return self.dilation * (self.window - 1) + 1

    @property
    def end(self) -> Expr:
        """Where the padding after the input ends."""
        return self.size + self.pad + self.extra_pad

    def is_cut_into(self, window: int) -> Expr:
        """Whether windows of that size cover it exactly. With 1, the axis is not pooled."""
        is_regular = (self.window == window) & (self.stride == window) & (self.pad == 0)
        return is_regular & (self.size == self.pooled_size * window)


C = Axis("c", pool.c, pool.k, pool.j, pool.pad_c, pool.stride_c, pool.extra_pad_c, pool.dilation_c)
D = Axis("d", pool.d, pool.m, pool.t, pool.pad_d, pool.stride_d, pool.extra_pad_d, pool.dilation_d)
H = Axis("h", pool.h, pool.p, pool.r, pool.pad_h, pool.stride_h, pool.extra_pad_h, pool.dilation_h)
W = Axis("w", pool.w, pool.q, pool.s, pool.pad_w, pool.stride_w, pool.extra_pad_w, pool.dilation_w)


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

    def kernel(self, name: str, template: str, is_dependent: bool, **macros: int) -> Kernel:
        """One for a dependent launch is built a second time, for the chips that have those."""
        shared = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, "THREADS": THREADS}
        later = ["sm_90"] if is_dependent else []
        return Kernel(name, template, "sm_80", shared | macros, later_targets=later)

    def packet_requirements(self) -> list[tuple[Value, str]]:
        """For a kernel that loads packets of a pixel's channels or batch."""
        return [
            (depth % self.packet == 0, f"c or n must be contiguous, in multiples of {self.packet}"),
            (alignment >= PACKET_BYTES, f"pointers must be multiples of {PACKET_BYTES}"),
        ]

    def memory_ns(self) -> Expr:
        elements = (1 + has_summary) * inputs + outputs
        return (elements * self.size + 8 * pool.has_indices * outputs) // DRAM_BYTES_PER_NS
