"""What both families for packed weights pass to their kernels, from `linear` or `experts`."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Kernel,
    Step,
    Value,
    Workspace,
    ceil_div,
    define,
    device,
    i32,
    i64,
    minimum,
    null,
    ptr,
    round_up,
    select,
)

from ..layer.view import Layer


@dataclass(frozen=True)
class Packed(Layer):
    """The product reads x where it lies if it can, and otherwise a copy that arrange.cu makes."""

    @cached_property
    def is_arranged(self) -> Expr:
        op, stride = self.op, self.op.x.strides[0]
        is_readable = op.x.is_aligned(16) & (op.k % 8 == 0) & (stride > 0) & (stride < 2**31)
        return define("is_arranged", op.reordered | ~is_readable)

    @cached_property
    def _arranged(self) -> Expr:
        size = 2 * self.op.rows * round_up(self.op.k, 8)
        return Workspace("arranged", select(self.is_arranged, size, 0))

    @property
    def x(self) -> Expr:
        return select(self.is_arranged, self._arranged, self.op.x)

    @property
    def x_stride(self) -> Expr:
        return select(self.is_arranged, round_up(self.op.k, 8), self.op.x.strides[0])

    @property
    def is_gathered(self) -> Expr:
        return super().is_gathered & ~self.is_arranged

    def input(self) -> dict[str, Argument]:
        """A layer::Gathered of what the product reads."""
        op = self.op
        return {
            "data": ptr(self.x),
            "list": ptr(select(self.is_gathered, op.gather, null) if self.is_grouped else null),
            "stride": i64(self.x_stride),
            "rows": i32(select(self.is_arranged, op.rows, op.x.extents[0])),
            "columns": i32(op.k),
        }

    def header(self) -> Arguments:
        """A weight_only::Header."""
        return {"words": ptr(self.op.packed), "expected": self.op.layout.argument()}

    def arranging_step(self) -> Step:
        op = self.op
        return Step(
            kernel=Kernel("packed_arrange", "products/packed/arrange.cu", "sm_80"),
            when=self.is_arranged,
            grid=[op.rows],
            block=[minimum(round_up(ceil_div(op.k, 8), 32), 512)],
            arguments={
                "groups": self.groups(),
                "x": self.gathered(op.x),
                "order": ptr(select(op.reordered, op.packed, null), op.layout.order_offset),
                "arranged": ptr(self._arranged),
            },
        )

    def arranging_cost(self) -> dict[str, Value]:
        copying = 4 * self.op.rows * self.op.k // device.bandwidth(50)
        return {"arrange": select(self.is_arranged, 2500 + copying, 0)}

    def requires(self, pass_: str, type: str, weights: str) -> list[tuple[Value, str]]:
        is_aligned = self.op.packed.alignment >= 16
        return [
            *super().requires(pass_, type, weights),
            (is_aligned, "packed must be aligned to 16 bytes"),
        ]
