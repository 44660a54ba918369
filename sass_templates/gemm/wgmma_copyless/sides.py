"""A and B in the roles of wgmma's first and second operand, and their tensor maps."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Knob,
    Value,
    ceil_div,
    ceil_log2,
    define,
    gcd,
    gemm,
    i32,
    maximum,
    select,
    size_of,
    tensor_map,
)

from ...products.hopper.sources import A, B, Source

DEPTH = 64  # The terms of a step.
UNIT = 8  # The 16-bit elements in TMA's 16 bytes.

FIRST_IS_A = Knob("first_is_a", [0, 1])


@dataclass(frozen=True, eq=False)
class Side:
    """An operand. It is stored as *lines*, which are its rows if it is k-major."""

    role: str
    if_first_is_a: Source
    otherwise: Source

    def _field(self, name: str) -> Expr:
        choices = (getattr(source, name) for source in (self.if_first_is_a, self.otherwise))
        return select(FIRST_IS_A, *choices)

    @cached_property
    def extent(self) -> Expr:
        return define(f"{self.role}_extent", self._field("extent"))

    @cached_property
    def is_k_major(self) -> Expr:
        return define(f"{self.role}_is_k_major", ~self._field("is_mn_major"))

    @cached_property
    def leading(self) -> Expr:
        return define(f"{self.role}_leading", self._field("leading"))

    @cached_property
    def stride(self) -> Expr:
        return define(f"{self.role}_stride", self._field("stride"))

    @property
    def lines(self) -> Expr:
        return select(self.is_k_major, self.extent, gemm.k)

    @property
    def length(self) -> Expr:
        return select(self.is_k_major, gemm.k, self.extent)

    @cached_property
    def period(self) -> Expr:
        """After so many lines of 16-bit elements, their alignment repeats."""
        return define(f"{self.role}_period", UNIT // gcd(self.leading, UNIT))

    def lines_arguments(
        self, period: Expr | int, box: tuple[Value, Value], swizzle: int
    ) -> Arguments:
        """A Lines of ragged.cu. Matrices that TMA cannot step between count as more lines."""
        is_tall = self.stride % UNIT != 0
        matrix_lines = select(is_tall, self.stride // self.leading, 0)
        layer_stride = select(is_tall, 0, self.stride)
        lines = define(f"{self.role}_lines", self.lines + (gemm.batch - 1) * matrix_lines)
        periods = ceil_div(lines, period)
        last_lines = lines - (periods - 1) * period
        long_phases = select(periods > 1, last_lines, period)

        def map_of(phases: Expr | int, rows: Expr, when: Value) -> Argument:
            extents = (self.length + self.leading * (phases - 1), rows)
            return self._map(extents, self.leading * period, layer_stride, box, swizzle, when)

        return {
            "long_map": map_of(last_lines, periods, when=1),
            "short_map": map_of(period, periods - 1, when=long_phases < period),
            "is_k_major": i32(self.is_k_major),
            "stride": i32(self.leading),
            "period_log": i32(ceil_log2(period)),
            "long_phases": i32(long_phases),
            "matrix_lines": i32(matrix_lines),
            "matrix_layers": i32(layer_stride != 0),
            "box_width": i32(box[0]),
            "box_lines": i32(box[1]),
        }

    def _map(
        self,
        extents: tuple[Value, Value],
        row_stride: Expr,
        layer_stride: Expr,
        box: tuple[Value, Value],
        swizzle: int,
        when: Value = 1,
    ) -> Argument:
        size = size_of(gemm.type_a)
        return tensor_map(
            self._field("pointer"),
            element=gemm.type_a,
            extents=[*extents, select(layer_stride == 0, 1, gemm.batch)],
            strides=[row_stride * size, maximum(layer_stride * size, 16)],
            box=[*box, 1],
            swizzle=swizzle,
            when=when,
        )


FIRST, SECOND = Side("first", A, B), Side("second", B, A)
