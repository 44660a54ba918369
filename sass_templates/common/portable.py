"""The arguments of a portable GEMM kernel, which the macros in portable_*.ptx.j2 read."""

from generator.expand import Argument, Expr, ceil_div, define, f32, minimum, ptr, select, u32, u64
from generator.expand import gemm as problem

# The values of the runtime's constants, for kernels that take a type or a mode as an argument.
CODES = {
    "f32": 1, "f16": 2, "bf16": 3, "e4m3": 4, "e5m2": 5, "i8": 6, "i32": 7,
    "per_column": 1, "per_row": 2, "relu": 1, "gelu": 2, "silu": 3,
}  # fmt: skip

WIDE_FLOATS = ("f32", "f16", "bf16")

_GRID_LIMITS = (2**31 - 1, 65535, 65535)


def outputs() -> Expr:
    """How many matrices D has."""
    return define("outputs", select(problem.sum_batch, 1, problem.batch))


def terms() -> Expr:
    """How many products add up to each."""
    return define("terms", select(problem.sum_batch, problem.batch, 1))


def tile_counts(tile_m: int, tile_n: int) -> tuple[Expr, Expr]:
    return (
        define("tiles_m", ceil_div(problem.m, tile_m)),
        define("tiles_n", ceil_div(problem.n, tile_n)),
    )


def grid(tile_m: int, tile_n: int) -> list[Expr]:
    """A block for each tile, as far as a grid reaches; for_each_tile strides over the rest."""
    counts = (*tile_counts(tile_m, tile_n), outputs())
    return [minimum(count, limit) for count, limit in zip(counts, _GRID_LIMITS, strict=True)]


def shape_arguments() -> dict[str, Argument]:
    return {
        "m": u64(problem.m),
        "n": u64(problem.n),
        "k": u64(problem.k),
        "outputs": u64(outputs()),
        "terms": u64(terms()),
    }


def epilogue_arguments() -> dict[str, Argument]:
    """Strides are in elements. One of 0 repeats a bias or a scale along that axis."""
    return {
        "c": ptr(problem.c),
        "d": ptr(problem.d),
        "bias": ptr(problem.bias),
        "scale_a": ptr(problem.scale_a),
        "scale_b": ptr(problem.scale_b),
        "alpha_pointer": ptr(problem.alpha_pointer),
        "beta_pointer": ptr(problem.beta_pointer),
        "ldc": u64(problem.ldc),
        "ldd": u64(problem.ldd),
        "stride_c": u64(problem.stride_c),
        "stride_d": u64(problem.stride_d),
        "alpha": f32(problem.alpha),
        "beta": f32(problem.beta),
        "type_c": u32(problem.type_c),
        "type_d": u32(problem.type_d),
        "type_bias": u32(problem.type_bias),
        "bias_axis": u32(problem.bias_axis),
        "scale_a_step": u32(problem.scale_mode_a == "per_row"),
        "scale_b_step": u32(problem.scale_mode_b == "per_row"),
        "activation": u32(problem.activation),
        "c_after_activation": u32(problem.c_after_activation),
    }
