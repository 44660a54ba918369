"""The arguments and limits of walk.cuh, which strided_copy and broadcast share."""

from collections.abc import Sequence

from generator.expand import Arguments, Expr, ceil_div, define, maximum, ptr, select, u32
from generator.expand.members import Tensor

from .divisor import divisor

THREADS, TURNS = 256, 4


def _strides(tensor: Tensor) -> list[Expr]:
    """Of the outer axis, the inner one and the rows."""
    return [select(tensor.extents[axis] > 1, tensor.strides[axis], 0) for axis in (-4, -3, -2)]


def _rows(tensor: Tensor) -> Arguments:
    outer, inner, row = map(u32, _strides(tensor))
    return {"data": ptr(tensor), "outer_stride": outer, "inner_stride": inner, "row_stride": row}


class Walk:
    """Over the last four axes of the last tensor, in accesses of `width` elements."""

    def __init__(self, tensors: Sequence[Tensor], width: Expr | int) -> None:
        outer, inner, rows, columns = tensors[-1].extents[-4:]
        in_row = define("in_row", columns // width)
        accesses = define("accesses", outer * inner * rows * in_row)
        self.runs = ceil_div(accesses, THREADS * TURNS)
        self.context = {"THREADS": THREADS, "TURNS": TURNS}
        self.arguments: Arguments = {
            **{each.name: _rows(each) for each in tensors},
            "walk": {
                "in_row": divisor(in_row),
                "rows": divisor(rows),
                "inner": divisor(inner),
                "accesses": u32(accesses),
            },
        }
        longest = maximum(*(stride for each in tensors for stride in _strides(each)))
        self.requires = [
            (accesses <= 2**31, "the last four axes must take at most 2^31 accesses"),
            (longest < 2**32, "the strides of the last four axes must be under 2^32"),
        ]
