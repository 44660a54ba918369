"""The arguments that epilogue.cuh and the macros in epilogue.ptx.j2 read."""

from generator.expand import Argument, Expr, Value, conv, f32, ptr, select, u32


def epilogue_arguments(is_partial: Value = 0, partials: Value = "null") -> dict[str, Argument]:
    """The epilogue's arguments. With `is_partial`, it stores the raw sums in `partials`."""

    def final(value: Value, otherwise: Value = 0) -> Expr:
        return select(is_partial, otherwise, value)

    return {
        "result": ptr(final(conv.result, partials)),
        "addend": ptr(conv.addend),
        "bias": ptr(final(select(conv.has_bias, conv.bias, conv.null), conv.null)),
        "alpha_pointer": ptr(final(conv.alpha_pointer, conv.null)),
        "beta_pointer": ptr(final(conv.beta_pointer, conv.null)),
        "alpha": f32(final(conv.alpha, 1)),
        "beta": f32(final(conv.beta)),
        "type_result": u32(final(conv.type_result, "f32")),
        "activation": u32(final(conv.activation)),
    }
