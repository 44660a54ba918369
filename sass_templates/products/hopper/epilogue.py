"""The arguments that the macros in epilogue.ptx.j2 read."""

from generator.expand import Argument, Expr, Value, f32, gemm, ptr, select, size_of, u32, u64

from .elements import Element


def epilogue_arguments(
    element: Element,
    is_partial: Value = 0,
    partials: Value = "null",
    pitch: Expr = gemm.n,
    *,
    is_custom: bool = False,
) -> dict[str, Argument]:
    """With `is_partial`, the sums go as they are to `partials`, in rows of `pitch` elements."""

    def final(value: Value, otherwise: Value = 0) -> Expr:
        return select(is_partial, otherwise, value)

    has_extras = (gemm.bias_axis != "none") | (gemm.activation != "none")
    scales = {}
    if element.is_scaled:
        has_extras |= (gemm.scale_mode_a == "per_row") | (gemm.scale_mode_b == "per_row")
        scales = {
            "scale_a": ptr(gemm.scale_a),
            "scale_b": ptr(gemm.scale_b),
            "scale_mode_a": u32(final(gemm.scale_mode_a)),
            "scale_mode_b": u32(final(gemm.scale_mode_b)),
        }
    aligned_quads = (
        (gemm.align_d >= 4 * size_of(gemm.type_d)) & (gemm.ldd % 4 == 0) & (gemm.stride_d % 4 == 0)
    )
    return {
        "m": u32(gemm.m),
        "n": u32(final(gemm.n, pitch)),
        "alpha": f32(final(gemm.alpha, 1)),
        "beta": f32(final(gemm.beta)),
        "alpha_pointer": ptr(final(gemm.alpha_pointer, gemm.null)),
        "beta_pointer": ptr(final(gemm.beta_pointer, gemm.null)),
        "d": ptr(final(gemm.d, partials)),
        "ldd": u64(final(gemm.ldd, pitch)),
        "stride_d": u64(final(gemm.stride_d, gemm.m * pitch)),
        "type_d": u32(final(gemm.type_d, element.sum_type.name)),
        "aligned_quads": u32(final(aligned_quads, 1)),
        "has_extras": u32(final(1 if is_custom else has_extras)),
        "c": ptr(gemm.c),
        "ldc": u64(gemm.ldc),
        "stride_c": u64(gemm.stride_c),
        "type_c": u32(gemm.type_c),
        "c_after_activation": u32(gemm.c_after_activation),
        "bias": ptr(gemm.bias),
        "type_bias": u32(gemm.type_bias),
        "bias_axis": u32(gemm.bias_axis),
        "activation": u32(gemm.activation),
        **scales,
    }
