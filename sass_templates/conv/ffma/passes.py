"""Each pass as a matrix product; conv.sass.j2 has the three formulas.

The kernel reads and writes channels_last. Steps around it convert from and to the other layouts.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

from generator.expand import (
    Expr,
    Knob,
    Value,
    Workspace,
    ceil_div,
    conv,
    define,
    maximum,
    round_up,
    select,
)

from ...products.ffma.tile import WORD
from ..hopper.operands import Operand, activations, prepared_filter
from ..hopper.passes import filter_rows
from ..shared.axes import (
    CHANNELS_LAST,
    Digit,
    Tensor,
    like_input,
    like_output,
    pixels_of,
    with_batch,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from ..transforms import tensors
from ..transforms.planes import Planes, Transform
from .redo import redo
from .unfolding import Axis, Unfolding

_COPY = Transform("copy", ((Fraction(1),),), advance=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pass:
    layout: str
    unfolding: Unfolding
    product: dict[str, Value]  # GEMM's variables.
    before: Work
    after: Work


def _operand(name: str, tensor: Tensor, alignment: Expr, channels: Expr, aligned: bool) -> Operand:
    """To be read 16 bytes at a time, from a copy if need be; or else in place, by elements."""
    if aligned:
        return activations(name, tensor, alignment, channels, 4, WORD)
    in_place = Work(requires=[(CHANNELS_LAST, "the layout must be channels_last")])
    return Operand(tensor.pointer, channels, in_place)


def _input(aligned: bool) -> Operand:
    return _operand("input", like_input(conv.input), conv.align_input, conv.c, aligned)


def _output_gradient(aligned: bool) -> Operand:
    tensor = like_output(conv.output_gradient)
    return _operand("gradient", tensor, conv.align_output_gradient, conv.k, aligned)


class _Sums:
    """D: the convolution's result if `is_final`, or else plain sums in the workspace."""

    def __init__(self, rows: Expr, columns: Expr, is_final: Expr) -> None:
        self.rows, self.columns = rows, columns
        self.is_staged = define("is_staged", ~is_final)
        self.pitch = select(self.is_staged, round_up(columns, 4), columns)
        self.memory = Workspace("sums", self.is_staged * rows * self.pitch * WORD)

    def variables(self) -> dict[str, Value]:
        plain_and_final: dict[str, tuple[Value, Value]] = {
            "d": (self.memory, conv.result),
            "c": (conv.null, conv.addend),
            "bias": (conv.null, conv.bias),
            "alpha": (1, conv.alpha),
            "beta": (0, conv.beta),
            "alpha_pointer": (conv.null, conv.alpha_pointer),
            "beta_pointer": (conv.null, conv.beta_pointer),
            "bias_axis": (0, conv.has_bias),
            "activation": (0, conv.activation),
            "align_d": (16, conv.align_result),
            "align_c": (16, conv.align_addend),
        }
        values = {name: select(self.is_staged, *pair) for name, pair in plain_and_final.items()}
        return {**values, "m": self.rows, "n": self.columns, "ldd": self.pitch, "ldc": self.pitch}


def _unfolded_input(channels: Expr) -> Unfolding:
    axes = [
        Axis(extent=x, origin=-pad, pixels=pixels, pixel_step=stride, taps=taps, tap_step=dilation)
        for x, pixels, taps, pad, stride, dilation in (
            (conv.w, conv.q, conv.s, conv.pad_w, conv.stride_w, conv.dilation_w),
            (conv.h, conv.p, conv.r, conv.pad_h, conv.stride_h, conv.dilation_h),
            (conv.d, conv.m, conv.t, conv.pad_d, conv.stride_d, conv.dilation_d),
        )
    ]
    return Unfolding(conv.n, channels, axes)


def forward(aligned: bool) -> Pass:
    x = _input(aligned)
    unfolding = _unfolded_input(x.channels)
    is_packed = define("packs_filter", ~CHANNELS_LAST | (x.channels != conv.c))
    weights, preparing = prepared_filter(filter_rows(x.channels, conv.filter), WORD, is_packed)
    sums = _Sums(unfolding.rows, conv.k, CHANNELS_LAST)
    result = like_output(conv.result)
    scattering = LayoutChange(
        form="ungrouped_output",
        tensor=result,
        rows=with_batch(pixels_of(result), sums.pitch),
        columns=[Digit(sums.pitch, c=1, dense=1, limit=conv.k)],
        runs_along_rows=1,
    )
    operands = {"a": x.pointer, "b": weights, "ldb": unfolding.columns, "k": unfolding.columns}
    return Pass(
        layout="nt",
        unfolding=unfolding,
        product={**operands, **sums.variables()},
        before=preparing + x.packing,
        after=scattering.finish(sums.memory, sums.is_staged),
    )


def filter_gradient(aligned: bool) -> Pass:
    x, dy = _input(aligned), _output_gradient(aligned=True)
    unfolding = _unfolded_input(x.channels)
    is_unpadded = (x.channels == conv.c) & (dy.channels == conv.k)
    sums = _Sums(dy.channels, unfolding.columns, CHANNELS_LAST & is_unpadded)
    in_quads = (conv.k % 4 == 0) | (x.channels % 4 == 0), "c or k must be a multiple of 4"
    operands = {"a": dy.pointer, "b": x.pointer, "lda": dy.channels, "k": unfolding.rows}
    return Pass(
        layout="tn",
        unfolding=unfolding,
        product={**operands, **sums.variables()},
        before=x.packing + dy.packing + Work(requires=[in_quads]),
        after=filter_rows(x.channels, conv.result).finish(sums.memory, sums.is_staged),
    )


def input_gradient(aligned: bool) -> Pass:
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
    dy = _output_gradient(aligned)
    unfolding = Unfolding(conv.n, dy.channels, (w, h, d))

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
        interleave=dy.channels,
    )
    result_tiles = replace(
        tensors.INPUT_GRADIENT.in_phases(phases_h, phases_w),
        images=conv.n * conv.d,
        image_stride=select(CHANNELS_LAST, conv.input_strides.d, conv.input_strides.n),
        tiles_h=h.pixels,
        tiles_w=w.pixels,
    )
    taps = Planes("taps", filter_tiles, 1, along_channels=1)
    patches = Planes("patches", result_tiles, 1, along_channels=1)

    # No tap reaches a patch's last pixels if a stride is larger than the filter.
    unreached = maximum(conv.stride_h - conv.r, 0) * phases_w + maximum(conv.stride_w - conv.s, 0)
    columns = define("columns", round_up((phases_h * phases_w - unreached) * conv.c, 4))
    is_final = CHANNELS_LAST & (phases_h == 1) & (phases_w == 1) & (conv.c % 4 == 0)
    sums = _Sums(unfolding.rows, columns, is_final)
    weights = conv.prepared_filter(taps.size)
    preparing = Work(
        [taps.spread(_COPY, conv.filter, weights)],
        [*_patch_limits(patch), *taps.requires()],
        {"layout": select(conv.constant_filter, 0, taps.nanoseconds())},
    )
    # A thread moves one element, which is too little to keep memory busy.
    scattering_time = patches.nanoseconds() * select(CHANNELS_LAST, 3, 8) // 2
    scattering = Work(
        [replace(patches.collect(_COPY, sums.memory, columns), when=sums.is_staged)],
        patches.requires(),
        {"layout": sums.is_staged * scattering_time},
    )
    redoing = redo(unfolding, patch, dy.pointer, (weights, taps.pitch), (sums.memory, columns))
    operands = {"a": dy.pointer, "b": weights, "ldb": taps.pitch, "k": unfolding.columns}
    return Pass(
        layout="nn",
        unfolding=unfolding,
        product={**operands, **sums.variables()},
        before=preparing + dy.packing,
        after=redoing + scattering,
    )


def _patch_limits(patch: Expr) -> list[tuple[Value, str]]:
    is_undilated = (conv.dilation_h == 1) & (conv.dilation_w == 1)
    return [
        (
            (conv.stride_d == 1) & ((conv.t == 1) | (conv.stride_h == 1)),
            "a 3-D input gradient must have strides of 1 along d and h",
        ),
        (CHANNELS_LAST | (conv.d == 1), "a 3-D input gradient must be channels_last"),
        (
            ((conv.stride_h == 1) | (conv.dilation_h == 1))
            & ((conv.stride_w == 1) | (conv.dilation_w == 1)),
            "an input gradient may have a stride or a dilation along an axis, not both",
        ),
        (
            (patch == 1) | ((conv.t == 1) & is_undilated & (conv.c <= 16)),
            "a larger patch is for up to 16 channels, in 2-D, with no dilation",
        ),
    ]
