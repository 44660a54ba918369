"""A pass as the product that multiply.cu computes, for each group and phase."""

from collections.abc import Sequence
from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Value,
    ceil_div,
    conv,
    gcd,
    i32,
    maximum,
    minimum,
    ptr,
    u32,
)

from ..shared.axes import SPATIAL, Number, Pass, Window, product
from ..shared.epilogue import epilogue_arguments
from ..shared.work import Work
from .places import Axis, View, index_divisor

UNSTRIDED = tuple(Window(axis, size=1, taps=1, outputs=1, pad=0) for axis in SPATIAL)


@dataclass(frozen=True, eq=False, kw_only=True)
class Operand:
    pointer: Expr
    view: View
    elements: Number
    # Whether the neighbours in memory are those along the sum, in the problem's layout.
    runs_along_depth: Value = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Product:
    """The first digit of a column is the result's channel. B's rows are evenly spaced, and so are
    its terms in the forms without phases: there only the first digit's move counts."""

    # The pass whose operands lie the same way, when their channels are last.
    form: Pass
    rows: Axis
    columns: Axis
    depth: Axis
    groups: Expr
    a: Operand
    b: Operand
    result: View
    result_elements: Number
    # See implicit::Result.
    is_packed: Value = 0
    runs_along_rows: Value
    # The windows whose strides split an input gradient into phases.
    phases: Sequence[Window] = UNSTRIDED
    # Whether B was filled up with zeros that are no terms of the formula.
    has_zeros: Value = 0
    preparation: Work

    @property
    def phase_counts(self) -> list[Number]:
        return [minimum(x.stride, x.size) for x in self.phases]

    @property
    def phase_count(self) -> Number:
        return product(self.phase_counts)

    @property
    def mean_depth(self) -> Number:
        """Over the phases."""
        if self.phases is UNSTRIDED:
            return self.depth.count
        taps = product(x.taps for x in self.phases)
        return self.depth.digits[0].extent * taps // self.phase_count

    def operand_arguments(self, is_wide: bool) -> Arguments:
        rows, columns, depth = self.rows.digits, self.columns.digits, self.depth.digits
        a = self.a.view.arguments([x.a for x in rows], [x.a for x in depth], is_wide)
        b = self.b.view.arguments([x.b for x in columns], [x.b for x in depth], is_wide)
        return {
            **{
                name: {
                    "data": ptr(operand.pointer),
                    "view": view,
                    "runs_along_depth": u32(operand.runs_along_depth),
                }
                for name, operand, view in (("a", self.a, a), ("b", self.b, b))
            },
            "type": u32(conv.type),
            "has_zeros": u32(self.has_zeros),
            "depth": self.depth.arguments(is_wide),
            **{x.name: _phases(x, is_wide) for x in self.phases},
        }

    def result_arguments(self, is_wide: bool, tile_columns: int) -> Arguments:
        rows, columns = ([x.result for x in axis.digits] for axis in (self.rows, self.columns))
        counts = {
            "column_tiles": ceil_div(self.columns.count, tile_columns),
            **{f"phases_{x}": count for x, count in zip(SPATIAL, self.phase_counts, strict=True)},
            "groups": self.groups,
        }
        return {
            "tiles": {
                "rows": self.rows.arguments(is_wide),
                "columns": self.columns.arguments(is_wide),
                **{name: index_divisor(count, is_wide) for name, count in counts.items()},
            },
            "result": {
                "epilogue": epilogue_arguments(),
                "view": self.result.arguments(rows, columns, is_wide),
                "group_channels": u32(self.columns.digits[0].extent),
                "is_packed": u32(self.is_packed),
                "runs_along_rows": u32(self.runs_along_rows),
            },
        }


def period(x: Window) -> Expr:
    """How far apart the taps of a phase are."""
    return x.stride // gcd(x.stride, x.dilation)


def _phases(x: Window, is_wide: bool) -> Arguments:
    most_taps = ceil_div(x.taps, period(x))
    return {
        "stride": index_divisor(x.stride, is_wide=False),
        "pad_remainder": u32(x.pad % x.stride),
        "dilation": u32(x.dilation),
        "first_taps": i32(minimum(x.taps, period(x))),
        "long_phases": i32((x.taps - 1) % period(x) + 1),
        "most_taps": u32(most_taps),
        "fewer_taps": index_divisor(maximum(most_taps - 1, 1), is_wide),
    }
