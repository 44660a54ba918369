"""The matrices that a kernel reads by TMA, and the copy of gathered rows that can stand for x."""

from collections.abc import Sequence
from dataclasses import dataclass

from generator.expand import (
    Argument,
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    Workspace,
    all_of,
    ceil_div,
    device,
    i32,
    i64,
    ptr,
    round_up,
    select,
    size_of,
    tensor_map,
)
from generator.expand.members import Tensor

from ...common.activation import ACTIVATION_CODES
from ..layer.view import Layer

ROWS_PER_BLOCK = 4


@dataclass(frozen=True)
class Matrix:
    """A tensor of two or three axes, or what stands for one."""

    pointer: Value
    type: Expr
    extents: Sequence[Expr]
    strides: Sequence[Expr]

    @staticmethod
    def of(tensor: Tensor) -> "Matrix":
        return Matrix(tensor, tensor.type, tensor.extents, tensor.strides)

    def byte_stride(self, axis: int) -> Expr:
        """An axis of one element may have any stride, which TMA would refuse."""
        return select(self.extents[axis] == 1, 16, self.strides[axis] * size_of(self.type))

    def map(self, box: tuple[Value, Value], when: Value = 1) -> Argument:
        """Its dimensions are columns, rows and matrices, of which a tensor of two axes has one."""
        matrices = self.extents[0] if len(self.extents) == 3 else 1
        return tensor_map(
            self.pointer,
            element=self.type,
            extents=[self.extents[-1], self.extents[-2], matrices],
            strides=[self.byte_stride(-2), self.byte_stride(0)],
            box=[*box, 1],
            swizzle=128,
            when=when,
        )


def is_addressable(tensor: Tensor) -> Expr:
    """By TMA."""
    strides = map(Matrix.of(tensor).byte_stride, range(len(tensor.extents) - 1))
    return all_of(tensor.alignment >= 16, *((x % 16 == 0) & (x > 0) & (x < 2**40) for x in strides))


def addressable(*tensors: Tensor) -> list[tuple[Value, str]]:
    return [(is_addressable(x), f"each row of {x} must start on 16 bytes") for x in tensors]


class GatheringLayer(Layer):
    """Experts whose rows may be gathered into the workspace first, for TMA to load them.

    Two warps gather a stage at half the rate at which the tensor cores use it.
    """

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.op)
        op, self.copies_first = self.op, Knob("copies_first", [0, 1])
        self._row_bytes = round_up(op.k * size_of(op.x.type), 16)
        self._scale_blocks = select(op.is_scaled, op.k_blocks, 0)
        self._rows = Workspace("gathered_rows", self.copies_first * op.rows * self._row_bytes)
        self._scales = Workspace(
            "gathered_scales", self.copies_first * op.rows * self._scale_blocks * 4
        )

    @property
    def is_gathered(self) -> Expr:
        return super().is_gathered & ~self.copies_first

    @property
    def x(self) -> Matrix:
        x, copies = self.op.x, self.copies_first
        extents = [select(copies, self.op.rows, x.extents[0]), x.extents[1]]
        strides = [select(copies, self._row_bytes // size_of(x.type), x.strides[0]), x.strides[1]]
        return Matrix(select(copies, self._rows, x), x.type, extents, strides)

    def gathered(self, tensor: Tensor) -> Arguments:
        if tensor is not self.op.x:
            return super().gathered(tensor)
        order = ptr(select(self.copies_first, Expr("null"), self.op.gather))
        return {**super().gathered(tensor), "list": order, "rows": i32(self.x.extents[0])}

    def scales(self) -> Arguments:
        op, copies = self.op, self.copies_first
        return {
            **super().scales(),
            "of_x": ptr(select(copies, self._scales, op.x_scales)),
            "x_stride": i64(select(copies, op.rows, op.x_scales.strides[0])),
        }

    def requires(self, pass_: str, type: str, weights: str) -> list[tuple[Value, str]]:
        is_useful = ~self.copies_first | super().is_gathered
        is_whole = self.op.k * size_of(self.op.x.type) % 16 == 0
        return [
            *super().requires(pass_, type, weights),
            (is_useful, "only gathered rows are copied"),
            (~self.is_gathered | is_whole, "gathered rows must end on 16 bytes, or be copied"),
        ]

    def copying_step(self) -> Step:
        op, size = self.op, size_of(self.op.x.type)
        in_bytes = {"stride": i64(op.x.strides[0] * size), "columns": i32(op.k * size)}
        return Step(
            kernel=Kernel(
                "persistent_gather", "products/persistent/gather.cu", "sm_90a", ACTIVATION_CODES
            ),
            when=self.copies_first,
            grid=[ceil_div(op.rows, ROWS_PER_BLOCK)],
            block=[32 * ROWS_PER_BLOCK],
            dependent=1,
            arguments={
                "groups": self.groups(),
                "x": {**super().gathered(op.x), **in_bytes},
                "rows": ptr(self._rows),
                "row_bytes": i64(self._row_bytes),
                "x_scales": ptr(op.x_scales),
                "x_scales_stride": i64(op.x_scales.strides[0]),
                "scales": ptr(self._scales),
                "k_blocks": i32(self._scale_blocks),
            },
        )

    def copying_ns(self) -> Expr:
        moved: Expr = 2 * self.op.rows * self._row_bytes
        return self.copies_first * (3000 + moved // device.bytes_per_ns)
