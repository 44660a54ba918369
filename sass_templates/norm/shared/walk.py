"""Batch and group norm's tensor, seen as [slabs, rows, columns].

A cell is a channel, or in group norm a channel of one image. Its `spread` columns are neighbours.

| Layout                        | Slabs  | Rows                  | Columns    | Spread   |
| channels last                 | images | pixels                | c          | 1        |
| channels first: upright       | cells  | the packets of a cell | one packet | a packet |
| other pixels, in a batch norm | 1      | n                     | c * pixels | pixels   |
"""

from generator.expand import Arguments, Expr, Value, define, i64, maximum, select, u32

from ...common.divisor import divisor
from ..operation import Norm as op
from .problem import PACKET_BYTES, inner, is_aligned

_LEAST_FLAT_ROWS = 16  # With fewer, the parts of single pixels outweigh the tensor.

images = select(op.is_group, op.n, 1)
set_channels = select(op.is_group, op.c // op.groups, 1)


class View:
    """For threads that take `width` elements of a row."""

    def __init__(self, width: Value) -> None:
        self.width = width
        self.cells = define("cells", images * op.c)
        self.is_upright = define("is_upright", (inner > 1) & (inner % width == 0))
        self.is_flat = define("is_flat", (inner > 1) & ~self.is_upright)
        self.spread = define("spread", select(self.is_upright, width, inner))
        self.rows = define("rows", select(op.is_group, 1, op.n) * op.pixels // self.spread)
        self.columns = define("columns", select(self.is_upright, width, op.c * inner))
        self.all_packets = define("all_packets", self.cells * self.spread // width)

    def argument(self, strips: Value, part_rows: Value) -> Arguments:
        """The Columns of walk.cuh."""
        return {
            "strips": divisor(maximum(strips, 1)),
            "packets": divisor(maximum(self.columns // self.width, 1)),
            "run": divisor(select(self.is_upright, inner // self.width, 1)),
            "slab_stride": i64(select(self.is_upright, 1, op.c) * op.pixels),
            "row_stride": i64(self.columns),
            "gap": i64(select(self.is_upright, (op.c - 1) * inner, 0)),
            "all_packets": u32(self.all_packets),
            "rows": u32(self.rows),
            "part_rows": u32(part_rows),
            "is_upright": u32(self.is_upright),
        }

    def block(self, across: Value, down: Value) -> list[Value]:
        return [select(self.is_upright, down, across), select(self.is_upright, across, down)]

    def packet_requirements(self, has_sums: Value) -> list[tuple[Expr, str]]:
        can_be_flat = op.is_batch & (op.n >= select(has_sums, _LEAST_FLAT_ROWS, 0))
        return [
            (is_aligned, f"pointers must be multiples of {PACKET_BYTES}"),
            (
                self.columns % self.width == 0,
                f"c, or pixels, must be a multiple of {PACKET_BYTES} bytes",
            ),
            (
                ~self.is_flat | (can_be_flat & (self.columns < 2**28)),
                f"pixels must be a multiple of {PACKET_BYTES} bytes, but in a batch norm of "
                f"{_LEAST_FLAT_ROWS} images or more",
            ),
        ]
