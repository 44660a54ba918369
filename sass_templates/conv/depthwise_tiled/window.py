"""The filters of square.cuh and windows.cuh, and the layer as their kernels see it."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Value,
    all_of,
    conv,
    i32,
    ptr,
    size_of,
    u32,
)

from ..shared.axes import WINDOWS, Number, Pass
from ..shared.axes import Window as LayerAxis

THREADS, WARPS = 128, 4
RUN = 7  # The results that a thread takes side by side.
ELEMENT_BYTES = size_of(conv.type)


@dataclass(frozen=True, eq=False)
class Axis:
    """As in tiles.cuh."""

    sources: Number = 1
    results: Number = 1
    origin: Number = 0
    shift: Number = 0

    @property
    def covered(self) -> Number:
        return self.results + self.shift

    def arguments(self) -> Arguments:
        return {name: i32(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Window:
    computes: Pass
    size: int  # Of a square filter, or 0 for a 1-D filter of any length.
    stride: int
    group: int  # The channels of one.

    @property
    def is_line(self) -> bool:
        return self.size == 0

    @property
    def is_transposed(self) -> bool:
        return self.computes == "input_gradient"

    @property
    def down(self) -> int:
        return 1 if self.is_transposed else self.stride

    @property
    def up(self) -> int:
        return self.stride if self.is_transposed else 1

    @property
    def width(self) -> int:
        return 1 if self.is_line else RUN * self.up

    @property
    def weights(self) -> Number:
        """Of one filter."""
        return conv.s if self.is_line else self.group * self.size**2

    @property
    def depth(self) -> int:
        return -(-self.size // self.down)

    @property
    def parity(self) -> int:
        return self.size // 2 % self.up

    @property
    def span(self) -> int:
        return ((self.width - 1) * self.down + self.size - 1 - self.parity) // self.up + 1

    def reach(self, rows: Expr) -> Expr:
        """How many rows of the source lie under so many of results."""
        taps = conv.s if self.is_line else self.size
        return ((rows - 1) * self.down + taps - 1 - self.parity) // self.up + 1

    def steps(self, rows: Expr) -> Expr:
        return (rows + self.depth - 1) // self.up

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """Down and across. A line runs down."""
        w, h, _ = WINDOWS
        return (self._axis(w), Axis()) if self.is_line else (self._axis(h), self._axis(w))

    def requirements(self) -> list[tuple[Value, str]]:
        used, unused = (WINDOWS[:1], WINDOWS[1:]) if self.is_line else (WINDOWS[:2], WINDOWS[2:])
        is_flat = all_of(*((x.size * x.taps * x.outputs == 1) & (x.pad == 0) for x in unused))
        requires: list[tuple[Value, str]] = [
            (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
            (
                (conv.groups * self.group == conv.c) & (conv.k == conv.c),
                f"each group must be {self.group} wide, in the input and in the output",
            ),
            (is_flat, f"the layer must be {len(used)}-D"),
            (
                all_of(*((x.stride == self.stride) & (x.dilation == 1) for x in used)),
                f"the stride must be {self.stride}, with no dilation",
            ),
            (
                all_of(*((x.size + x.outputs < 2**29) & (x.pad < 2**15) for x in used)),
                "the extents must be below 2^28, and the padding below 2^15",
            ),
        ]
        if not self.is_line:
            is_square = (conv.r == self.size) & (conv.s == self.size)
            requires.insert(2, (is_square, f"the filter must be {self.size} x {self.size}"))
        return requires

    def operand_arguments(self) -> Arguments:
        if self.computes == "filter_gradient":
            return {"input": ptr(conv.input), "output_gradient": ptr(conv.output_gradient)}
        return {
            "source": ptr(conv.output_gradient if self.is_transposed else conv.input),
            "filters": {"data": ptr(conv.filter), "are_reversed": u32(self.is_transposed)},
        }

    def _axis(self, x: LayerAxis) -> Axis:
        if not self.is_transposed:
            return Axis(x.size, x.outputs, -x.pad)
        lead = x.taps - 1 - x.pad
        shift = (x.pad + (self.size - 1 + self.parity)) % 2 if self.up == 2 else 0
        return Axis(x.outputs, x.size, (self.parity - lead - shift) // self.up, shift)
