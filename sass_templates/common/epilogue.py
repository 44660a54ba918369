"""The host's half of epilogue.cuh and custom.cuh."""

import json

from generator.expand import (
    CONSTANTS,
    Arguments,
    Epilogue,
    Expr,
    all_of,
    f32,
    gemm,
    i64,
    ptr,
    size_of,
    u32,
)

from .activation import ACTIVATION_CODES
from .custom import Customisable, rounding_arguments

# For the context of any kernel that includes epilogue.cuh.
EPILOGUE_CODES = {
    **ACTIVATION_CODES,
    **{f"TYPE_{x.upper()}": CONSTANTS[x] for x in ("f32", "f16", "bf16", "e4m3", "e5m2", "i32")},
    "BIAS_PER_ROW": CONSTANTS["per_row"],
}


def epilogue_context(family: Customisable) -> dict[str, object]:
    """EPILOGUE_CODES, and the macros of the family's own epilogue and rounding."""
    context: dict[str, object] = dict(EPILOGUE_CODES)
    if family.is_custom:
        context["IS_CUSTOM"] = True
    if family.rounding == "stochastic":
        context["ROUNDS_STOCHASTICALLY"] = True
    return context | (_inline_assembly(family.epilogue) if family.epilogue else {})


def epilogue_arguments(family: Customisable) -> Arguments:
    """The members of a product's kit::Epilogue."""
    pointers = ("c", "d", "bias", "scale_a", "scale_b", "alpha_pointer", "beta_pointer")
    # The runtime expects as many operands as a variant mentions.
    count = len(family.epilogue.operands) if family.epilogue else 0
    operands = {
        f"operand{i}": ptr(operand if i < count else gemm.null)
        for i, operand in enumerate(gemm.epilogue_operands)
    }
    custom = operands | rounding_arguments()
    return {
        **{name: ptr(getattr(gemm, name)) for name in pointers},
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
        **({"custom": custom} if family.is_custom else {}),
    }


def is_packed(ldc: Expr = gemm.ldc, stride_c: Expr = gemm.stride_c) -> Expr:
    """Whether every 4 columns of C and D exist together, as an aligned packet."""
    return all_of(
        *(x % 4 == 0 for x in (gemm.n, ldc, gemm.ldd, stride_c, gemm.stride_d)),
        gemm.align_c >= 4 * size_of(gemm.type_c),
        gemm.align_d >= 4 * size_of(gemm.type_d),
    )


def output_layout(ldc: Expr = gemm.ldc, stride_c: Expr = gemm.stride_c) -> Arguments:
    """The members of a product's kit::OutputLayout."""
    return {
        "m": i64(gemm.m),
        "n": i64(gemm.n),
        "ldc": i64(ldc),
        "ldd": i64(gemm.ldd),
        "stride_c": i64(stride_c),
        "stride_d": i64(gemm.stride_d),
        "is_packed": u32(is_packed(ldc, stride_c)),
    }


def _inline_assembly(epilogue: Epilogue) -> dict[str, object]:
    operands = epilogue.operands
    # In inline assembly a register's own % is doubled, and %0 is the first C++ operand.
    code = epilogue.code("`0", [f"`{i + 1}" for i in range(len(operands))])
    code = code.replace("%", "%%").replace("`", "%")
    reads = (
        f'"f"(widen(static_cast<const {x.type}*>(operand{i})[{x.shape}]))'
        for i, x in enumerate(operands)
    )
    return {"EPILOGUE_CODE": json.dumps(code), "EPILOGUE_OPERANDS": ", ".join(reads)}
