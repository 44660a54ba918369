"""What turns sums into D: the arguments of epilogue.sass.j2, and the kernel that adds up parts."""

import math
import struct

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    all_of,
    ceil_div,
    define,
    f32,
    gemm,
    i64,
    ptr,
    select,
    u32,
)

from .partition import Partition, divisor
from .tile import WORD, Tile

REDUCER_THREADS = 128


def in_quads(align: Expr, leading: Expr, stride: Expr, run: Expr) -> Expr:
    """Whether a matrix with lines of `run` elements can be moved 16 bytes at a time."""
    return all_of(align >= 16, leading % 4 == 0, stride % 4 == 0, run % 4 == 0)


WIDE_OUTPUT = define(
    "wide_output",
    in_quads(gemm.align_d, gemm.ldd, gemm.stride_d, gemm.n)
    & in_quads(gemm.align_c, gemm.ldc, gemm.stride_c, gemm.n),
)


def _gate_coefficient(gelu: float, silu: float) -> Argument:
    """Both activations are x * sigmoid(p(x)); this is a coefficient of p, scaled for exp2(-p)."""
    bits = [struct.unpack("<I", struct.pack("<f", -c / math.log(2)))[0] for c in (gelu, silu)]
    return u32(select(gemm.activation == "gelu", *bits))


def epilogue_arguments() -> dict[str, Argument]:
    gelu_scale = 2 * math.sqrt(2 / math.pi)
    return {
        "d": ptr(gemm.d),
        "c": ptr(gemm.c),
        "bias": ptr(gemm.bias),
        "d_stride": i64(gemm.stride_d * WORD),
        "c_stride": i64(gemm.stride_c * WORD),
        # With no terms to add, a zero alpha keeps the kernel away from A and B.
        "alpha_pointer": ptr(select(gemm.k == 0, gemm.null, gemm.alpha_pointer)),
        "beta_pointer": ptr(gemm.beta_pointer),
        "alpha": f32(select(gemm.k == 0, 0, gemm.alpha)),
        "beta": f32(gemm.beta),
        "d_pitch": u32(gemm.ldd * WORD),
        "c_pitch": u32(gemm.ldc * WORD),
        "bias_axis": u32(gemm.bias_axis),
        "activation": u32(gemm.activation),
        "c_after_activation": u32(gemm.c_after_activation),
        "gate_linear": _gate_coefficient(gelu_scale, 1),
        # SiLU's is too small to change any finite result, but 0 would make NaN of an infinity.
        "gate_cubic": _gate_coefficient(gelu_scale * 0.044715, 2**-126),
    }


def reduction_steps(tile: Tile, partition: Partition) -> list[Step]:
    """One of these follows a split. Its kernel suits D's alignment and the number of parts."""
    many_parts = partition.tail_blocks > 4 * partition.tail
    return [
        _reduction(tile, partition, WIDE_OUTPUT & many_parts, width=4, rows=1, depth=12),
        _reduction(tile, partition, WIDE_OUTPUT & ~many_parts, width=4, rows=4, depth=3),
        _reduction(tile, partition, ~WIDE_OUTPUT, width=1, rows=4, depth=6),
    ]


def _reduction(
    tile: Tile, partition: Partition, when: Expr, *, width: int, rows: int, depth: int
) -> Step:
    across = tile.n // width
    down = max(1, REDUCER_THREADS // across)
    return Step(
        kernel=Kernel(
            f"gemm_ffma_reduce_{rows}x{width}x{depth}{'_portable' * tile.portable}",
            "products/ffma/reduce.sass.j2",
            tile.target,
            {"width": width, "rows": rows, "depth": depth},
        ),
        when=when,
        grid=[partition.tail, ceil_div(tile.m, down * rows)],
        block=[across, down],
        dependent=1,
        arguments={
            **partition.arguments(),
            **epilogue_arguments(),
            **divisor("share", partition.share),
            "span": u32(partition.span),
            "tile_m": u32(tile.m),
            "tile_n": u32(tile.n),
            "block_rows": u32(down * rows),
        },
    )
