"""Pooling over channels, depth, height and width. docs/convolution.md defines the modes."""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Extension,
    Operation,
    Value,
    any_of,
    derived,
    element_type,
    extent,
    extents,
    flag,
    maximum,
    minimum,
    mode,
    one_of,
    reads,
    select,
    writes,
)
from generator.expand.members import MOST_EXTENT
from generator.expand.window import Strides, strides_of


@dataclass(frozen=True, eq=False)
class Slide:
    """The window along one axis."""

    size: Expr
    side: Expr
    pad: Expr
    extra_pad: Expr
    stride: Expr
    dilation: Expr
    ceil_mode: Expr

    @property
    def reach(self) -> Expr:
        return self.dilation * (self.side - 1) + 1

    @property
    def padded(self) -> Expr:
        return self.size + 2 * self.pad + self.extra_pad

    @property
    def room(self) -> Expr:
        """How far the window may move."""
        return self.padded - self.reach + self.ceil_mode * (self.stride - 1)

    @property
    def windows(self) -> Expr:
        """None starts after the input."""
        return minimum(self.room, self.pad + self.size - 1) // self.stride + 1

    def rules(self) -> list[tuple[Value, str]]:
        def named(field: Expr) -> str:
            return f"{field} = {{{field}}}"

        later_pad = self.pad + self.extra_pad
        pads = f"{named(self.pad)} and {named(self.extra_pad)}"
        spans = f"{named(self.side)} with {named(self.dilation)} spans {{{self.reach}}} elements"
        return [
            (
                self.padded < 2**31,
                f"with {pads}, {named(self.size)} would be padded to more than 2^31 - 1",
            ),
            (self.reach < 2**31, f"{spans}, but the most is 2^31 - 1"),
            (
                self.room >= 0,
                f"the output is empty: {spans}, "
                f"but {named(self.size)} with {pads} has only {{{self.padded}}}",
            ),
            (later_pad >= 0, f"{pads} would crop the input; their sum must not be negative"),
            (
                maximum(self.pad, later_pad) < self.reach,
                f"with {pads}, a window would hold nothing but padding: {spans}, "
                "and the padding at each end must be less",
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
    # What the padding after the input has more than that before it.
    extra_pad_c, extra_pad_d, extra_pad_h, extra_pad_w = extents(
        4, 0, least=-MOST_EXTENT, trials=[1, -1]
    )
    dilation_c, dilation_d, dilation_h, dilation_w = extents(4, 1, trials=[2, 3])
    ceil_mode = flag()

    slides = (
        Slide(c, j, pad_c, extra_pad_c, stride_c, dilation_c, ceil_mode),
        Slide(d, t, pad_d, extra_pad_d, stride_d, dilation_d, ceil_mode),
        Slide(h, r, pad_h, extra_pad_h, stride_h, dilation_h, ceil_mode),
        Slide(w, s, pad_w, extra_pad_w, stride_w, dilation_w, ceil_mode),
    )
    k, m, p, q = (derived(slide.windows) for slide in slides)

    # The exponent of the mode lp is their quotient.
    power = extent(2, most=2**48)
    power_divisor = extent(1, most=2**48)

    pass_ = mode("forward", "input_gradient", default="forward", always_shown=True)
    layout = mode("channels_last", "channels_first", "batch_last", default="channels_last")
    mode = mode(
        "max", "average", "average_with_padding", "l2", "lp", default="max", always_shown=True
    )
    type = element_type("f32", "f16", "bf16")
    # The forward pass then writes where each maximum lies, and the gradient reads that.
    has_indices = flag()

    asymmetric_padding = Extension(
        "asymmetric padding", any_of(*(slide.extra_pad != 0 for slide in slides))
    )
    partial_windows = Extension("ceil_mode", ceil_mode)
    dilation = Extension(
        "dilation", any_of(*((slide.dilation > 1) & (slide.side > 1) for slide in slides))
    )
    any_power = Extension("the mode lp", mode == "lp")
    indices_of_maxima = Extension("indices", has_indices)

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

    # The gradient of an average does without the input, and so does one that has the indices.
    needs_input = is_forward | (one_of(mode, "max", "l2", "lp") & ~has_indices)

    input = reads(type, [n, c, d, h, w], strides=input_strides, when=needs_input)
    output_gradient = reads(type, [n, k, m, p, q], strides=output_strides, when=~is_forward)
    result = writes(type, result_extents, strides=strides_of(*result_extents))
    indices = writes("i64", [n, k, m, p, q], strides=output_strides, when=has_indices & is_forward)
    saved_indices = reads(
        "i64", [n, k, m, p, q], strides=output_strides, when=has_indices & ~is_forward
    )

    rules = [
        *(rule for slide in slides for rule in slide.rules()),
        (~has_indices | (mode == "max"), "there are indices, but only the mode max has any"),
        (
            ~has_indices | (j == 1),
            "j is {j}, but indices count within one channel, so a window must not span more",
        ),
        (
            j * t * r * s <= 2**48,
            "the window is {j} x {t} x {r} x {s}, but no tensor may have more than 2^48 elements",
        ),
    ]
