"""The host's half of ragged.cu."""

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

from ...products.hopper.sources import A, B
from .sides import DEPTH, FIRST, SECOND, UNIT

Requirement = tuple[Value, str]

FIRST_ROWS = 128
ELEMENT_BYTES = 2
TENSOR_CYCLES = 4  # For one row of the second operand, in a step.
LEAD = UNIT - UNIT // SECOND.period  # A sum starts up to so many terms early.


def stage_bytes(rows: int) -> int:
    return ELEMENT_BYTES * (rows * DEPTH + FIRST_ROWS * (DEPTH + UNIT))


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


def first_box() -> tuple[Expr, Expr]:
    """Boxes that hang far outside the tensor load slowly."""
    rows = minimum(FIRST.extent, FIRST_ROWS)
    return (
        select(FIRST.is_k_major, DEPTH, round_up(rows, UNIT)) + UNIT,
        ceil_div(select(FIRST.is_k_major, rows, DEPTH), UNIT),
    )


def arguments(tile_rows: Expr, pair: Value) -> Arguments:
    second_box = (64, select(SECOND.is_k_major, tile_rows, DEPTH) // pair)
    return {
        "first": FIRST.lines_arguments(UNIT, first_box(), swizzle=0),
        "second": SECOND.lines_arguments(SECOND.period, second_box, swizzle=128),
        "terms": i32(gemm.k),
    }


def loaded_bytes(tile_rows: Expr, pair: Value) -> Expr:
    """From L2 in a step. A line that is not aligned touches a fifth sector."""
    width, lines = first_box()
    second = tile_rows * select(SECOND.period > 1, 160, 128)
    return UNIT * lines * (ELEMENT_BYTES * width + 16) + second // pair


def step_cycles(width: Expr) -> Expr:
    """The slower of the tensor cores and shared memory, which moves 128 bytes a cycle."""
    gathering = select(FIRST.is_k_major | (FIRST.period > 1), 192, 512)
    return maximum(TENSOR_CYCLES * width, 144 + gathering + 3 * width)
