"""The arguments of a portable GEMM kernel, which the macros in portable_*.ptx.j2 read."""

from dataclasses import dataclass

from generator.expand import (
    CONSTANTS,
    Argument,
    Expr,
    all_of,
    ceil_div,
    define,
    f32,
    gemm,
    minimum,
    one_of,
    ptr,
    select,
    u32,
    u64,
)

CODES = CONSTANTS  # For kernels that take a type or a mode as an argument.
WIDE_FLOATS = ("f32", "f16", "bf16")

_GRID_LIMITS = (2**31 - 1, 65535, 65535)


@dataclass(frozen=True, eq=False)
class Operand:
    """A or B as a kernel sees it: rows along m or n, each of k elements."""

    name: str
    pointer: Expr
    type: Expr
    alignment: Expr
    leading: Expr
    batch_stride: Expr
    is_k_major: Expr

    def arguments(self) -> dict[str, Argument]:
        return {
            self.name: ptr(self.pointer),
            f"{self.name}_row_stride": u64(select(self.is_k_major, self.leading, 1)),
            f"{self.name}_k_stride": u64(select(self.is_k_major, 1, self.leading)),
            f"{self.name}_batch_stride": u64(self.batch_stride),
        }


A = Operand("a", gemm.a, gemm.type_a, gemm.align_a, gemm.lda, gemm.stride_a, ~gemm.transpose_a)
B = Operand("b", gemm.b, gemm.type_b, gemm.align_b, gemm.ldb, gemm.stride_b, gemm.transpose_b)


def outputs_are(*types: str) -> Expr:
    """Whether C, D and the bias each have one of the types."""
    return all_of(*(one_of(kind, *types) for kind in (gemm.type_c, gemm.type_d, gemm.type_bias)))


def outputs() -> Expr:
    """How many matrices D has."""
    return define("outputs", select(gemm.sum_batch, 1, gemm.batch))


def terms() -> Expr:
    """How many products add up to each."""
    return define("terms", select(gemm.sum_batch, gemm.batch, 1))


def tile_counts(tile_m: int, tile_n: int) -> tuple[Expr, Expr]:
    return (
        define("tiles_m", ceil_div(gemm.m, tile_m)),
        define("tiles_n", ceil_div(gemm.n, tile_n)),
    )


def grid(tile_m: int, tile_n: int) -> list[Expr]:
    """A block for each tile, as far as a grid reaches; for_each_tile strides over the rest."""
    counts = (*tile_counts(tile_m, tile_n), outputs())
    return [minimum(count, limit) for count, limit in zip(counts, _GRID_LIMITS, strict=True)]


def waves(tile_m: int, tile_n: int) -> Expr:
    """How many tiles the busiest SM gets."""
    tiles_m, tiles_n = tile_counts(tile_m, tile_n)
    return define("waves", ceil_div(tiles_m * tiles_n * outputs(), gemm.sm_count))


def shape_arguments() -> dict[str, Argument]:
    return {
        "m": u64(gemm.m),
        "n": u64(gemm.n),
        "k": u64(gemm.k),
        "outputs": u64(outputs()),
        "terms": u64(terms()),
    }


def epilogue_arguments() -> dict[str, Argument]:
    """Strides are in elements. A scale's step is 0 when one value serves the whole operand."""
    return {
        "c": ptr(gemm.c),
        "d": ptr(gemm.d),
        "bias": ptr(gemm.bias),
        "scale_a": ptr(gemm.scale_a),
        "scale_b": ptr(gemm.scale_b),
        "alpha_pointer": ptr(gemm.alpha_pointer),
        "beta_pointer": ptr(gemm.beta_pointer),
        "ldc": u64(gemm.ldc),
        "ldd": u64(gemm.ldd),
        "stride_c": u64(gemm.stride_c),
        "stride_d": u64(gemm.stride_d),
        "alpha": f32(gemm.alpha),
        "beta": f32(gemm.beta),
        "type_c": u32(gemm.type_c),
        "type_d": u32(gemm.type_d),
        "type_bias": u32(gemm.type_bias),
        "bias_axis": u32(gemm.bias_axis),
        "scale_a_step": u32(gemm.scale_mode_a == "per_row"),
        "scale_b_step": u32(gemm.scale_mode_b == "per_row"),
        "activation": u32(gemm.activation),
        "c_after_activation": u32(gemm.c_after_activation),
    }
