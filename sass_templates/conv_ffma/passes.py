"""Each pass as a matrix product; conv.sass.j2 has the three formulas."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

from generator.expand import (
    Expr,
    Knob,
    Step,
    Value,
    Workspace,
    ceil_div,
    conv,
    define,
    maximum,
    round_up,
    select,
)

from ..conv_winograd import tensors
from ..conv_winograd.planes import Planes, Transform
from ..gemm_ffma.tile import WORD
from .unfolding import Axis, Unfolding

_COPY = Transform("copy", ((Fraction(1),),), advance=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pass:
    layout: str
    unfolding: Unfolding
    gathered_alignment: Expr
    product: dict[str, Value]  # GEMM's variables.
    requires: list[tuple[Value, str]] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    cost: dict[str, Value] = field(default_factory=dict)


def _result(columns: Value, is_final: Value = 1, otherwise: Value = "null") -> dict[str, Value]:
    """D is the convolution's result, or else plain sums."""
    final_and_plain: dict[str, tuple[Value, Value]] = {
        "d": (conv.result, otherwise),
        "c": (conv.addend, "null"),
        "bias": (conv.bias, "null"),
        "alpha": (conv.alpha, 1),
        "beta": (conv.beta, 0),
        "alpha_pointer": (conv.alpha_pointer, "null"),
        "beta_pointer": (conv.beta_pointer, "null"),
        "bias_axis": (conv.has_bias, 0),
        "activation": (conv.activation, 0),
        "align_d": (conv.align_result, 16),
        "align_c": (conv.align_addend, 16),
    }
    values = {name: select(is_final, *pair) for name, pair in final_and_plain.items()}
    return {**values, "n": columns, "ldd": columns, "ldc": columns}


def _unfolded_input() -> Unfolding:
    axes = [
        Axis(extent=x, origin=-pad, pixels=pixels, pixel_step=stride, taps=taps, tap_step=dilation)
        for x, pixels, taps, pad, stride, dilation in (
            (conv.w, conv.q, conv.s, conv.pad_w, conv.stride_w, conv.dilation_w),
            (conv.h, conv.p, conv.r, conv.pad_h, conv.stride_h, conv.dilation_h),
            (conv.d, conv.m, conv.t, conv.pad_d, conv.stride_d, conv.dilation_d),
        )
    ]
    return Unfolding(conv.n, conv.c, axes)


def forward() -> Pass:
    unfolding = _unfolded_input()
    return Pass(
        layout="nt",
        unfolding=unfolding,
        gathered_alignment=conv.align_input,
        product={
            **{"a": conv.input, "b": conv.filter, "ldb": unfolding.columns},
            **{"m": unfolding.rows, "k": unfolding.columns},
            **_result(conv.k),
        },
    )


def filter_gradient() -> Pass:
    unfolding = _unfolded_input()
    return Pass(
        layout="tn",
        unfolding=unfolding,
        gathered_alignment=conv.align_input,
        product={
            **{"a": conv.output_gradient, "b": conv.input, "lda": conv.k},
            **{"m": conv.k, "k": unfolding.rows},
            **_result(unfolding.columns),
        },
        requires=[
            (
                (conv.k % 4 == 0) & (conv.align_output_gradient >= 16),
                "each pixel of the output gradient must start and end on 16 bytes",
            )
        ],
    )


def input_gradient() -> Pass:
    """A row of the product is a patch of the input, `patch` strides on a side.

    Its columns are the channels of each pixel of the patch, and the filter is rearranged to match,
    with zeros where a tap does not reach a pixel. So even 3 channels can fill a tile. That is the
    result as it lies only if a patch is one pixel; otherwise a last step moves it.
    """
    patch = Knob("patch", (1, 2, 3))
    beyond = patch - 1
    phases_h, phases_w = patch * conv.stride_h, patch * conv.stride_w
    w, h = (
        Axis(
            extent=extent,
            origin=skipped + beyond,
            pixels=ceil_div(strides, patch),
            pixel_step=patch,
            taps=taps + beyond,
            tap_step=-dilation,
        )
        for extent, skipped, strides, taps, dilation in (
            (conv.q, tensors.SKIPPED_W, tensors.STRIDES_W, tensors.TAPS_W, conv.dilation_w),
            (conv.p, tensors.SKIPPED_H, tensors.STRIDES_H, tensors.TAPS_H, conv.dilation_h),
        )
    )
    d = Axis(
        extent=conv.m,
        origin=conv.pad_d,
        pixels=conv.d,
        pixel_step=1,
        taps=conv.t,
        tap_step=-conv.dilation_d,
    )
    unfolding = Unfolding(conv.n, conv.k, (w, h, d))

    # Depth folds into the filter's height and into the input's images.
    filter_tiles = replace(
        tensors.FILTER,
        height=conv.t * conv.r,
        tiles_h=conv.t * h.taps,
        tiles_w=w.taps,
        origin_h=-beyond * conv.stride_h,
        origin_w=-beyond * conv.stride_w,
        phases_h=phases_h,
        phases_w=phases_w,
        interleave=conv.k,
    )
    result_tiles = replace(
        tensors.INPUT_GRADIENT.in_phases(phases_h, phases_w),
        images=conv.n * conv.d,
        image_stride=conv.input_strides.d,
        tiles_h=h.pixels,
        tiles_w=w.pixels,
    )
    taps = Planes("taps", filter_tiles, 1, along_channels=1)
    sums = Planes("sums", result_tiles, 1, along_channels=1)

    # No tap reaches a patch's last pixels if a stride is larger than the filter.
    unreached = maximum(conv.stride_h - conv.r, 0) * phases_w + maximum(conv.stride_w - conv.s, 0)
    columns = define("columns", round_up((phases_h * phases_w - unreached) * conv.c, 4))
    is_final = define("is_final", (phases_h == 1) & (phases_w == 1) & (conv.c % 4 == 0))
    is_plain = (conv.t == 1) & (conv.dilation_h == 1) & (conv.dilation_w == 1)
    taps_memory = conv.prepared_filter(taps.size)
    sums_memory = Workspace("sums", select(is_final, 0, unfolding.rows * columns * WORD))
    return Pass(
        layout="nn",
        unfolding=unfolding,
        gathered_alignment=conv.align_output_gradient,
        product={
            **{"a": conv.output_gradient, "b": taps_memory, "ldb": taps.pitch},
            **{"m": unfolding.rows, "k": unfolding.columns},
            **_result(columns, is_final, sums_memory),
        },
        requires=[
            (
                (conv.stride_d == 1) & ((conv.t == 1) | (conv.stride_h == 1)),
                "a 3-D input gradient must have strides of 1 along d and h",
            ),
            (
                ((conv.stride_h == 1) | (conv.dilation_h == 1))
                & ((conv.stride_w == 1) | (conv.dilation_w == 1)),
                "an input gradient may have a stride or a dilation along an axis, not both",
            ),
            (
                (patch == 1) | (is_plain & (conv.c <= 16)),
                "a larger patch is for up to 16 channels, in 2-D, with no dilation",
            ),
            *taps.requires(),
            *sums.requires(),
        ],
        before=[taps.spread(_COPY, conv.filter, taps_memory)],
        after=[replace(sums.collect(_COPY, sums_memory, columns), when=~is_final)],
        cost={
            "filter": select(conv.constant_filter, 0, taps.nanoseconds()),
            # A thread moves one element, which is too little to keep memory busy.
            "scatter": select(is_final, 0, sums.nanoseconds() * 3 // 2),
        },
    )
