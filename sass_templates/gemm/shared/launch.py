"""The launches of a product by either portable family: problem.cuh's arguments, and the sum of
the pieces of a split."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    Kernel,
    Step,
    Value,
    Workspace,
    all_of,
    ceil_div,
    define,
    device,
    gemm,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    select,
    u32,
)

from ...common import portable
from ...common.custom import Customisable
from ...common.divisor import divisor
from ...common.epilogue import epilogue_context
from ...common.tile_order import WHOLE, Partition, tile_order
from .spread_c import output_arguments, spreading_step

CHUNK_BYTES = 16
_REGISTERS_PER_SM, _RESERVED_SHARED_BYTES = 65536, 1024  # On every chip from sm_80.
_STRIPE_ROWS = 2048
_ADDED_ROWS, _ADDED_COLUMNS = 16, 32  # What a block of add_pieces.cu takes.


def is_chunked(operand: portable.Operand, rows: Expr, size: int) -> Expr:
    """Whether the operand's lines, as they are stored, start and end on multiples of 16 bytes."""
    length = select(operand.is_k_major, gemm.k, rows)
    spans = (length, operand.leading, operand.batch_stride)
    return all_of(
        operand.alignment >= CHUNK_BYTES, *(x % (CHUNK_BYTES // size) == 0 for x in spans)
    )


@dataclass(frozen=True, eq=False)
class Launch:
    family: Customisable
    tile: tuple[int, int, int]
    threads: int
    registers: int  # About how many a thread needs.
    shared_bytes: int
    layers: int  # How many warps share the k of one output.
    value: str = "float"  # The sums' type.

    @property
    def most_blocks(self) -> int:
        """How many blocks an SM has registers for."""
        return max(_REGISTERS_PER_SM // (self.threads * self.registers), 1)

    @cached_property
    def resident_blocks(self) -> Expr:
        fitting = device.shared_bytes_per_sm // (self.shared_bytes + _RESERVED_SHARED_BYTES)
        return define("resident_blocks", maximum(minimum(fitting, self.most_blocks), 1))

    @cached_property
    def tile_counts(self) -> tuple[Expr, Expr]:
        return portable.tile_counts(*self.tile[:2])

    @cached_property
    def term_steps(self) -> Expr:
        return define("term_steps", ceil_div(gemm.k, self.tile[2]))

    @cached_property
    def partition(self) -> Partition:
        tiles = define("tiles", self.tile_counts[0] * self.tile_counts[1] * portable.outputs())
        steps = define("steps", self.term_steps * portable.terms())
        # More than 8 warps on an SM gain less than their pieces cost.
        return Partition(tiles, steps, minimum(self.resident_blocks, max(256 // self.threads, 1)))

    @cached_property
    def partials(self) -> Workspace:
        return Workspace("partials", self.partition.slots * (4 * self.tile[0] * self.tile[1]))

    def requires(self) -> list[tuple[Value, str]]:
        keeps_order = self.partition.split == WHOLE if self.layers == 1 else Expr("0")
        return [
            (~gemm.batch_invariant | keeps_order, "splitting k changes the order of the sum"),
            (self.tile_counts[0] * self.tile_counts[1] < 2**31, "D must have under 2^31 tiles"),
            *self.partition.requires(),
        ]

    def operand_arguments(self, operand: portable.Operand, takes_chunks: Value) -> Arguments:
        k_stride = select(operand.is_k_major, 1, operand.leading)
        return {
            "data": ptr(operand.pointer),
            "row_stride": i64(select(operand.is_k_major, operand.leading, 1)),
            "k_stride": i64(k_stride),
            "batch_stride": i64(operand.batch_stride),
            "term_gap": i64(operand.batch_stride - self.term_steps * self.tile[2] * k_stride),
            "type": u32(operand.type),
            "is_k_major": u32(operand.is_k_major),
            "is_chunked": u32(takes_chunks),
        }

    def kernel(self, name: str, template: str, target: str, macros: Mapping[str, object]) -> Kernel:
        context = {**macros, **epilogue_context(self.family)}
        return Kernel(name + self.family.suffix, template, target, context)

    def steps(self, kernel: Kernel, a: Arguments, b: Arguments) -> list[Step]:
        tile_m, tile_n, tile_k = self.tile
        partition = self.partition
        order = tile_order(*self.tile_counts, stripe=_STRIPE_ROWS // tile_m)
        tiles = {"order": order, "partition": partition.arguments()}
        output = output_arguments(self.family)
        multiply = Step(
            kernel=kernel,
            grid=partition.grid(),
            block=[self.threads],
            shared_bytes=self.shared_bytes,
            arguments={
                "a": a,
                "b": b,
                "terms": {
                    "steps": divisor(maximum(self.term_steps, 1)),
                    "last_depth": i32(maximum(gemm.k - 1, 0) % tile_k + 1),
                },
                **tiles,
                "partials": ptr(self.partials),
                **output,
            },
        )
        macros = {"VALUE": self.value, "ROWS": _ADDED_ROWS, "COLUMNS": _ADDED_COLUMNS}
        name = f"gemm_add_pieces_{self.value}"
        add_pieces = Step(
            kernel=self.kernel(name, "gemm/shared/add_pieces.cu", "sm_80", macros),
            grid=[
                ceil_div(minimum(gemm.n, tile_n), _ADDED_COLUMNS),
                ceil_div(minimum(gemm.m, tile_m), _ADDED_ROWS),
                partition.shared_tiles,
            ],
            block=[_ADDED_ROWS * _ADDED_COLUMNS // 4],
            arguments={
                "partials": ptr(self.partials),
                "tile_rows": u32(tile_m),
                "tile_columns": u32(tile_n),
                **tiles,
                **output,
            },
        )
        return [spreading_step(), multiply, add_pieces]
