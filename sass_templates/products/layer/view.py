"""A problem of `linear` or `experts` as its kernels see it, so that a family serves both."""

from dataclasses import dataclass
from typing import Any

from generator.expand import Argument, Arguments, Expr, Value, i32, i64, ptr, select, u32
from generator.expand.expression import expression
from generator.expand.members import Tensor

NULL = ptr("null")


@dataclass(frozen=True)
class Layer:
    op: Any  # The class Linear or Experts.

    @property
    def is_grouped(self) -> bool:
        return hasattr(self.op, "ends")

    @property
    def name(self) -> str:
        return "experts" if self.is_grouped else "linear"

    @property
    def group_count(self) -> Value:
        return self.op.experts if self.is_grouped else 1

    @property
    def is_gathered(self) -> Expr:
        return self.op.gather.is_used if self.is_grouped else Expr("0")

    @property
    def is_gated(self) -> Expr:
        return expression(self.op.gate) != "none"

    def requires(self, pass_: str, type: str, weights: str) -> list[tuple[Value, str]]:
        op = self.op
        return [
            *([(op.pass_ == pass_, f"the pass must be {pass_}")] if self.is_grouped else []),
            (op.type == type, f"the type must be {type}"),
            (op.weights == weights, f"the weights must be {weights}"),
        ]

    def tile(self, pass_: str, rows: int, columns: int, terms: int) -> dict[str, int]:
        """A tile of the pass's output, and a step of its sums, by the operation's extents."""
        sizes = {
            "forward": (rows, columns, terms),
            "input_gradient": (rows, terms, columns),
            "weight_gradient": (terms, rows, columns),
        }
        return dict(zip((self.op.rows.name, "n", "k"), sizes[pass_], strict=True))

    def group_stride(self, tensor: Tensor) -> Value:
        """The stride from one expert to the next, in the weights, their scales or the bias."""
        return tensor.strides[0] if self.is_grouped else 0

    def groups(self) -> Arguments:
        """A layer::Groups."""
        ends = ptr(self.op.ends) if self.is_grouped else NULL
        return {"ends": ends, "count": i32(self.group_count), "rows": i32(self.op.rows)}

    def gathered(self, tensor: Tensor) -> Arguments:
        """A layer::Gathered."""
        may_gather = self.is_grouped and tensor is self.op.x
        return {
            "data": ptr(tensor),
            "list": ptr(self.op.gather) if may_gather else NULL,
            "stride": i64(tensor.strides[-2]),
            "rows": i32(tensor.extents[-2]),
            "columns": i32(tensor.extents[-1]),
        }

    def weight_rows(self, columns: Value) -> Arguments:
        """A layer::WeightRows, for an output of so many columns."""
        is_interleaved = self.op.gate == "interleaved"
        return {
            "columns": i32(columns),
            "is_gated": i32(self.is_gated),
            "column_step": i32(select(is_interleaved, 2, 1)),
            "up_offset": i32(select(self.op.gate == "concatenated", columns, is_interleaved)),
        }

    def scales(self) -> Arguments:
        """A layer::Scales."""
        op = self.op
        return {
            "of_w": ptr(op.w_scales),
            "of_x": ptr(op.x_scales),
            "w_group_stride": i64(self.group_stride(op.w_scales)),
            "w_stride": i64(op.w_scales.strides[-2]),
            "x_stride": i64(op.x_scales.strides[0]),
            "w_shift": i32(select(op.scale_rows == 1, 0, 7)),
        }

    def epilogue(self, columns: Value) -> dict[str, Argument | Arguments]:
        """A layer::Epilogue."""
        op = self.op
        return {
            "weights": self.weight_rows(columns),
            "bias": ptr(op.bias),
            "bias_stride": i64(self.group_stride(op.bias)),
            "activation": u32(op.activation),
            "residual": NULL if self.is_grouped else ptr(op.residual),
            "residual_stride": i64(0 if self.is_grouped else op.residual.strides[0]),
        }
