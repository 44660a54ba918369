"""What the pooling families share: types, modes, and the arguments of their macros."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Argument, Expr, Family, Kernel, minimum, pool, u32, u64

THREADS = 256
VECTOR_BYTES = 16
DRAM_BYTES_PER_NS = 2900

# The runtime's numbers for the modes.
CODES = {"max": 0, "average": 1, "average_with_padding": 2, "l2": 3}

is_forward = pool.pass_ == "forward"
is_channels_last = pool.layout == "channels_last"
is_channels_first = pool.layout == "channels_first"
is_batch_last = pool.layout == "batch_last"
alignment = minimum(pool.align_input, pool.align_result, pool.align_output_gradient)
inputs = pool.n * pool.c * pool.d * pool.h * pool.w
outputs = pool.n * pool.k * pool.m * pool.p * pool.q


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


def divisor(name: str, value: Expr, bits: int = 64) -> dict[str, Argument]:
    """The arguments of the macro `divide`, for dividends below 2^(bits - 1)."""
    inverse = (2 ** (bits - 1) - 1) // value
    return {name: u32(value), f"{name}_inverse": u64(inverse) if bits == 64 else u32(inverse)}


@dataclass(frozen=True)
class Pooling(Family):
    type: Literal["f32", "f16", "bf16"]

    @property
    def size(self) -> int:
        return 4 if self.type == "f32" else 2

    def kernel(self, name: str, template: str, target: str, **context: object) -> Kernel:
        shared = {"family": self, "threads": THREADS, "codes": CODES}
        return Kernel(name, template, target, shared | context)

    def memory_ns(self) -> Expr:
        return (inputs + outputs) * self.size // DRAM_BYTES_PER_NS
