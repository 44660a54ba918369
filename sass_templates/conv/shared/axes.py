"""Matrices whose rows and columns walk through a tensor. axes.ptx.j2 follows them on the GPU.

An index along an axis of the matrix is a number in mixed radix. Each of its digits moves through
the tensor, and through a second, dense array. An element lies at the sum of its row's and its
column's moves.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import reduce
from operator import mul
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    ceil_div,
    ceil_log2,
    conv,
    i32,
    i64,
    maximum,
    ptr,
    select,
    u32,
)
from generator.expand.window import Strides

Pass = Literal["forward", "input_gradient", "filter_gradient"]
# A number that is known when a kernel is generated, or else when a problem is planned.
Number = Expr | int

SPATIAL = "whd"
CHANNELS_LAST, BATCH_LAST = conv.layout == "channels_last", conv.layout == "batch_last"


def product(factors: Iterable[Number]) -> Number:
    return reduce(mul, factors, 1)


def divisor(name: str, value: Number) -> dict[str, Argument]:
    """A divisor as arguments, with the inverse and shift that divide a 31-bit number by it."""
    shift = 31 + ceil_log2(value)
    return {
        name: u32(value),
        f"{name}_inverse": u32(ceil_div(1 << shift, value)),
        f"{name}_shift": u32(shift),
    }


@dataclass(frozen=True, eq=False)
class Window:
    """How a filter slides along one spatial axis."""

    name: str
    size: Number
    taps: Number
    outputs: Number
    pad: Number
    stride: Number = 1
    dilation: Number = 1


WINDOWS = (
    Window("w", conv.w, conv.s, conv.q, conv.pad_w, conv.stride_w, conv.dilation_w),
    Window("h", conv.h, conv.r, conv.p, conv.pad_h, conv.stride_h, conv.dilation_h),
    Window("d", conv.d, conv.t, conv.m, conv.pad_d, conv.stride_d, conv.dilation_d),
)
# The zeros after the input along w, h and d. A negative number crops it.
LATER_PADS = (
    conv.pad_w + conv.extra_pad_w,
    conv.pad_h + conv.extra_pad_h,
    conv.pad_d + conv.extra_pad_d,
)
# The input's extents with the larger of the two pads at its far end, for limits on coordinates.
PADDED = tuple(
    x.size + x.pad + maximum(x.pad, later) for x, later in zip(WINDOWS, LATER_PADS, strict=True)
)
IS_FLAT = (conv.d == 1) & (conv.pad_d == 0) & (conv.extra_pad_d == 0)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Spatial extents run from w outwards. What lies outside them is padding."""

    pointer: Expr
    extents: tuple[Number, ...]
    strides: Strides

    def arguments(self, origin: tuple[Number, ...] = (0, 0, 0)) -> dict[str, Argument]:
        """`origin` is where the matrix's first element lies."""
        return {
            "tensor": ptr(self.pointer),
            **{f"stride_{x}": i64(stride) for x, stride in self.strides._asdict().items()},
            **{f"extent_{x}": u32(value) for x, value in zip(SPATIAL, self.extents, strict=True)},
            **{f"origin_{x}": i32(value) for x, value in zip(SPATIAL, origin, strict=True)},
        }


def like_input(pointer: Expr) -> Tensor:
    return Tensor(pointer, (conv.w, conv.h, conv.d), conv.input_strides)


def like_filter(pointer: Expr) -> Tensor:
    return Tensor(pointer, (conv.s, conv.r, conv.t), conv.filter_strides)


def like_output(pointer: Expr) -> Tensor:
    return Tensor(pointer, (conv.q, conv.p, conv.m), conv.output_strides)


@dataclass(frozen=True, eq=False)
class Digit:
    extent: Number
    # One step's move along each of the tensor's axes, and in the dense array.
    n: Number = 0
    c: Number = 0
    d: Number = 0
    h: Number = 0
    w: Number = 0
    dense: Number = 0
    # If not 0, the digit's values from this one on stand for zeros.
    limit: Number = 0

    @staticmethod
    def along(window: Window, extent: Number, step: Number = 1, **others: Number) -> "Digit":
        return Digit(extent, **{window.name: step}, **others)

    def values(self) -> dict[str, Number]:
        """The fields by name, without those that are known to be 0."""
        every = {field.name: getattr(self, field.name) for field in fields(self)}
        return {key: x for key, x in every.items() if not isinstance(x, int) or x != 0}


def in_order(digits: list[Digit], dense: Number = 1) -> list[Digit]:
    """Lays the digits out one after another in the dense array."""
    laid_out = []
    for digit in digits:
        laid_out.append(replace(digit, dense=dense))
        dense = dense * digit.extent
    return laid_out


def with_batch(spatial: list[Digit], pitch: Number) -> list[Digit]:
    """Pixels that are `pitch` apart in the dense array, in the order that suits the tensor."""
    return batch_first(in_order([*spatial, Digit(conv.n, n=1)], pitch))


def batch_first(digits: list[Digit]) -> list[Digit]:
    """Moves the last digit, the batch, to the front if the tensor is contiguous along it."""
    *others, batch = digits
    return [
        replace(batch, extent=select(BATCH_LAST, batch.extent, 1)),
        *others,
        replace(batch, extent=select(BATCH_LAST, 1, batch.extent)),
    ]


def pixels_of(tensor: Tensor) -> list[Digit]:
    return [Digit(extent, **{x: 1}) for x, extent in zip(SPATIAL, tensor.extents, strict=True)]


@dataclass(frozen=True, eq=False)
class Axis:
    """Digits run from the least significant. Plain integers are compiled into the kernel."""

    name: str
    digits: list[Digit]

    @property
    def count(self) -> Number:
        return product(digit.extent for digit in self.digits)

    def operands(self) -> list[dict[str, str]]:
        """For the template: each digit's values, as PTX operands."""
        return [
            {
                key: str(value) if isinstance(value, int) else f"%{self.name}{index}_{key}"
                for key, value in digit.values().items()
            }
            for index, digit in enumerate(self.digits)
        ]

    def arguments(self) -> dict[str, Argument]:
        return {
            f"{self.name}{index}_{key}": (i64 if key == "dense" else i32)(value)
            for index, digit in enumerate(self.digits)
            for key, value in digit.values().items()
            if not isinstance(value, int)
        }
