"""What differs between the two kernels: ragged.cu for 16-bit types, and planes.cu for f32_split."""

from dataclasses import dataclass
from typing import ClassVar

from generator.expand import (
    Arguments,
    Expr,
    Value,
    all_of,
    ceil_div,
    gemm,
    i32,
    maximum,
    minimum,
    round_up,
    select,
)

from ...products.hopper.operands import is_addressable
from ...products.hopper.sources import A, B
from .sides import DEPTH, FIRST, SECOND, UNIT

Requirement = tuple[Value, str]

FIRST_ROWS = 128
TENSOR_CYCLES = 4  # For one row of the second operand, in a step of one product.


@dataclass(frozen=True)
class Ragged:
    template: ClassVar = "gemm/wgmma_copyless/ragged.cu"
    size: ClassVar = 2
    period: ClassVar[Expr | int] = SECOND.period
    # A sum starts up to so many terms early.
    lead: ClassVar[Expr | int] = UNIT - UNIT // SECOND.period

    rows: int

    @property
    def has_pairs(self) -> bool:
        return self.rows > 64

    def ring_bytes(self, stages: int) -> int:
        return stages * self.size * (self.rows * DEPTH + FIRST_ROWS * (DEPTH + UNIT))

    @staticmethod
    def requires() -> list[Requirement]:
        is_aligned = all_of(
            *(x % UNIT == 0 for x in (gemm.lda, gemm.ldb, gemm.ldd, A.stride, B.stride))
        )
        has_even_batches = all_of(
            *((x.stride % UNIT == 0) | (x.stride % x.leading == 0) for x in (A, B))
        )
        return [
            (~is_aligned, "the rows of A, B or D must be unaligned"),
            (has_even_batches, "a batch stride must be a multiple of 16 bytes, or of whole rows"),
            (
                SECOND.is_k_major | (SECOND.period == 1),
                "the second operand must be contiguous in k, or have aligned rows",
            ),
        ]

    @staticmethod
    def _first_box() -> tuple[Expr, Expr]:
        """Boxes that hang far outside the tensor load slowly."""
        rows = minimum(FIRST.extent, FIRST_ROWS)
        return (
            select(FIRST.is_k_major, DEPTH, round_up(rows, UNIT)) + UNIT,
            ceil_div(select(FIRST.is_k_major, rows, DEPTH), UNIT),
        )

    def arguments(self, tile_rows: Expr, pair: Value) -> Arguments:
        second_box = (64, select(SECOND.is_k_major, tile_rows, DEPTH) // pair)
        return {
            "first": FIRST.lines_arguments(UNIT, self._first_box(), swizzle=0),
            "second": SECOND.lines_arguments(SECOND.period, second_box, swizzle=128),
            "terms": i32(gemm.k),
        }

    def loaded_bytes(self, tile_rows: Expr, pair: Value) -> Expr:
        """From L2 in a step. A line that is not aligned touches a fifth sector."""
        width, lines = self._first_box()
        second = tile_rows * select(SECOND.period > 1, 160, 128)
        return UNIT * lines * (self.size * width + 16) + second // pair

    def step_cycles(self, width: Expr) -> Expr:
        """The slower of the tensor cores and shared memory, which moves 128 bytes a cycle."""
        gathering = select(FIRST.is_k_major | (FIRST.period > 1), 192, 512)
        return maximum(TENSOR_CYCLES * width, 144 + gathering + 3 * width)


@dataclass(frozen=True)
class Planes:
    template: ClassVar = "gemm/wgmma_copyless/planes.cu"
    size: ClassVar = 4
    period: ClassVar[Expr | int] = 1
    lead: ClassVar[Expr | int] = 0
    has_pairs: ClassVar = False

    rows: int

    def ring_bytes(self, stages: int) -> int:
        return DEPTH * ((stages - 1) * FIRST_ROWS * self.size + stages * self.rows * 3 * 2)

    def requires(self) -> list[Requirement]:
        tests = (is_addressable(x.alignment, x.leading, x.stride, self.size) for x in (A, B))
        return [(all_of(*tests), "the rows of A and B must be aligned to 16 bytes")]

    @staticmethod
    def arguments(tile_rows: Expr, _pair: Value) -> Arguments:
        return {
            "first": FIRST.matrix_arguments(FIRST_ROWS),
            "second": SECOND.matrix_arguments(tile_rows),
        }

    def loaded_bytes(self, tile_rows: Expr, _pair: Value) -> Expr:
        return (minimum(FIRST.extent, FIRST_ROWS) + tile_rows) * DEPTH * self.size

    @staticmethod
    def step_cycles(width: Expr) -> Expr:
        """The slower of six products, and of issuing the instructions that split and add."""
        return maximum(6 * TENSOR_CYCLES * width, 900 + 12 * width)
