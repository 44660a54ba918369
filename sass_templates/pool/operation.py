"""Pooling over channels, depth, height and width. docs/convolution.md defines the modes."""

from generator.expand import (
    Expr,
    Operation,
    Value,
    derived,
    element_type,
    extent,
    extents,
    mode,
    one_of,
    reads,
    select,
    writes,
)
from generator.expand.window import Strides, strides_of


def windows(size: Expr, side: Expr, pad: Expr, stride: Expr) -> Expr:
    return derived((size + 2 * pad - side) // stride + 1)


def axis_rules(size: Expr, side: Expr, pad: Expr) -> list[tuple[Value, str]]:
    def shown(value: Expr) -> str:
        return f"{{{value}}}"

    padded = size + 2 * pad
    return [
        (
            padded < 2**31,
            f"{pad} is {shown(pad)}, but then {size} = {shown(size)} "
            "would be padded to more than 2^31 - 1",
        ),
        (
            side <= padded,
            f"the output is empty: {side} = {shown(side)} spans {shown(side)} elements, "
            f"but {size} = {shown(size)} with {pad} = {shown(pad)} has only {shown(padded)}",
        ),
        (
            pad < side,
            f"{pad} is {shown(pad)}, but it must be less than {side} = {shown(side)}, "
            "or a window would hold nothing but padding",
        ),
    ]


class Pool(Operation):
    n = extent(trials=[1, 2, 3, 8, 16])
    c = extent(trials=[1, 3, 4, 8, 16, 24])
    d = extent(1, trials=[1, 1, 1, 3, 4])
    h, w = extents(2, 1, trials=[1, 2, 4, 5, 7, 8, 13, 16])

    # The window. j spans channels, as in maxout.
    j, t = extents(2, 1, trials=[1, 1, 1, 2, 3])
    r, s = extents(2, 1, trials=[1, 2, 2, 3, 3, 5])
    pad_c, pad_d, pad_h, pad_w = extents(4, 0, least=0, trials=[0, 0, 1, 2])
    stride_c = extent(j, trials=[1, 1, 1, 2])
    stride_d = extent(t, trials=[1, 1, 1, 2])
    stride_h = extent(r, trials=[1, 2, 3, 4])
    stride_w = extent(s, trials=[1, 2, 3, 4])

    k = windows(c, j, pad_c, stride_c)
    m = windows(d, t, pad_d, stride_d)
    p = windows(h, r, pad_h, stride_h)
    q = windows(w, s, pad_w, stride_w)

    pass_ = mode("forward", "input_gradient", default="forward", always_shown=True)
    layout = mode("channels_last", "channels_first", "batch_last", default="channels_last")
    mode = mode("max", "average", "average_with_padding", "l2", default="max", always_shown=True)
    type = element_type("f32", "f16", "bf16")

    is_forward = pass_ == "forward"
    input_strides: Strides = strides_of(n, c, d, h, w)
    output_strides: Strides = strides_of(n, k, m, p, q)
    result_extents = [
        n,
        select(is_forward, k, c),
        select(is_forward, m, d),
        select(is_forward, p, h),
        select(is_forward, q, w),
    ]

    # The gradient of an average does without the input.
    input = reads(
        type, [n, c, d, h, w], strides=input_strides, when=is_forward | one_of(mode, "max", "l2")
    )
    output_gradient = reads(type, [n, k, m, p, q], strides=output_strides, when=~is_forward)
    result = writes(type, result_extents, strides=strides_of(*result_extents))

    rules = [
        *axis_rules(c, j, pad_c),
        *axis_rules(d, t, pad_d),
        *axis_rules(h, r, pad_h),
        *axis_rules(w, s, pad_w),
        (
            j * t * r * s <= 2**48,
            "the window is {j} x {t} x {r} x {s}, but no tensor may have more than 2^48 elements",
        ),
    ]
