"""The host's half of ragged.cu."""

from generator.expand import (
    Arguments,
    Expr,
    Value,
    all_of,
    ceil_div,
    gemm,
    i32,
    minimum,
    round_up,
    select,
)

from ...products.hopper.sources import A, B
from .sides import DEPTH, FIRST, SECOND, UNIT

Requirement = tuple[Value, str]

FIRST_ROWS = 128
ELEMENT_BYTES = 2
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


def _first_box() -> tuple[Expr, Expr]:
    """Boxes that hang far outside the tensor load slowly."""
    rows = minimum(FIRST.extent, FIRST_ROWS)
    return (
        select(FIRST.is_k_major, DEPTH, round_up(rows, UNIT)) + UNIT,
        ceil_div(select(FIRST.is_k_major, rows, DEPTH), UNIT),
    )


def arguments(tile_rows: Expr, pair: Value) -> Arguments:
    second_box = (64, select(SECOND.is_k_major, tile_rows, DEPTH) // pair)
    return {
        "first": FIRST.lines_arguments(UNIT, _first_box(), swizzle=0),
        "second": SECOND.lines_arguments(SECOND.period, second_box, swizzle=128),
        "terms": i32(gemm.k),
    }
