"""The three passes, for any layout, groups and numbers of channels."""

from dataclasses import replace

from generator.expand import Expr, Value, conv, define, round_up, select

from ...products.hopper.elements import Element
from ...products.hopper.tiling import Tiling
from ..shared.axes import (
    BATCH_LAST,
    CHANNELS_LAST,
    WINDOWS,
    Digit,
    Number,
    batch_first,
    in_order,
    like_filter,
    like_input,
    like_output,
    pixels_of,
    product,
    with_batch,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work
from . import transposed
from .gather import LEAST_SPAN_BYTES, OVERHANG, PIXEL_MULTIPLE_BYTES, Images
from .groups import UNMERGED, Groups, mergeable
from .kernels import SplitPixels
from .operands import Operand, activations, prepared_filter
from .products import Filter, Sums, Windows, sum_over_pixels, sum_over_windows


def channel_multiple(element: Element, is_loose: Value) -> Expr:
    """Boxes must divide the channels, unless `is_loose`: TMA then fills up the last with zeros.
    It cannot where the channels of another group or plane follow."""
    is_last = (conv.groups == 1) & is_loose if element.planes == 1 else 0
    return select(is_last, PIXEL_MULTIPLE_BYTES // element.size, LEAST_SPAN_BYTES // element.size)


def input_images(element: Element, multiple: Number, groups: Groups = UNMERGED) -> Operand:
    tensor, size = like_input(conv.input), element.size
    return activations(
        "input", tensor, conv.align_input, groups.c, multiple, size, groups.count, element.planes
    )


def output_gradient(element: Element, multiple: Number, groups: Groups = UNMERGED) -> Operand:
    tensor, alignment = like_output(conv.output_gradient), conv.align_output_gradient
    size = element.size
    return activations(
        "gradient", tensor, alignment, groups.k, multiple, size, groups.count, element.planes
    )


def _can_finish(groups: Groups) -> Expr:
    """GEMM's epilogue gives every matrix of a batch the same bias."""
    return CHANNELS_LAST & ((groups.count == 1) | ~conv.has_bias)


def filter_rows(channels: Expr, pointer: Expr, groups: Groups = UNMERGED) -> LayoutChange:
    """A channels-last filter with padded channels."""
    tensor = like_filter(pointer)
    filters = [*groups.filters(groups.k), Digit(groups.count, n=groups.k)]
    return LayoutChange(
        form="filter",
        tensor=tensor,
        rows=in_order(filters, conv.taps * channels),
        columns=in_order([*groups.channels(channels), *pixels_of(tensor)]),
        runs_along_rows=BATCH_LAST,
    )


def forward_filter(
    channels: Expr, element: Element, groups: Groups = UNMERGED
) -> tuple[Expr, Work]:
    is_packed = ~CHANNELS_LAST | (conv.align_filter < 16) | (channels != conv.group_c)
    change = filter_rows(channels, conv.filter, groups)
    return prepared_filter(change, element.size, define("packs_filter", is_packed), element.planes)


def can_transpose_filter(tiling: Tiling) -> Expr:
    """Whether the input gradient can read it where it is."""
    is_aligned = (conv.align_filter >= 16) & (conv.group_c % 8 == 0)
    return CHANNELS_LAST & is_aligned & int(tiling.element.transposes)


def _channels(groups: Groups, count: Expr, group_stride: Expr) -> list[Digit]:
    """The columns of staged sums."""
    return [
        Digit(round_up(count, 4), c=1, dense=1, limit=count),
        Digit(groups.count, c=count, dense=group_stride),
    ]


def forward(tiling: Windows) -> Work:
    element, groups = tiling.element, mergeable()
    x = input_images(element, channel_multiple(element, OVERHANG), groups)
    weights, preparing = forward_filter(x.channels, element, groups)
    sums = Sums(conv.n * conv.output_pixels, groups.k, groups.count, _can_finish(groups))
    images = Images(x.pointer, groups.count, x.channels, WINDOWS)
    result = like_output(conv.result)
    finishing = LayoutChange(
        form="output",
        tensor=result,
        rows=with_batch(pixels_of(result), sums.pitch),
        columns=_channels(groups, groups.k, sums.group_stride),
        runs_along_rows=~CHANNELS_LAST,
    ).finish(sums.slice, sums.is_staged, CHANNELS_LAST & (groups.k % 4 == 0))
    multiplying = sum_over_windows(tiling, images, Filter(weights, 0, groups.merged > 1), sums)
    return groups.limits() + preparing + x.packing + multiplying + finishing


def input_gradient(tiling: Windows) -> Work:
    element, groups = tiling.element, mergeable()
    dy = output_gradient(element, channel_multiple(element, OVERHANG), groups)
    sides = [transposed.Side(x) for x in WINDOWS]
    is_plain = ~transposed.IS_STRIDED & (dy.channels == conv.group_k)
    in_place = define("filter_in_place", can_transpose_filter(tiling) & is_plain)
    # Each pixel of a patch starts on a quad of the sums.
    channels = define("patch_channels", round_up(groups.c, select(transposed.IS_STRIDED, 4, 1)))
    spread = transposed.spread_filter(sides, channels, dy.channels, groups)
    weights, preparing = prepared_filter(spread, element.size, ~in_place, element.planes)
    windows = tuple(side.window for side in sides)
    sums = Sums(
        conv.n * product(x.outputs for x in windows),
        channels * product(side.reached for side in sides),
        groups.count,
        _can_finish(groups) & ~transposed.IS_STRIDED,
    )
    images = Images(dy.pointer, groups.count, dy.channels, windows)

    inside = in_order([Digit.along(x.forward, x.reached) for x in sides], channels)
    *patches, batch = in_order([*(x.patches for x in sides), Digit(conv.n, n=1)], sums.pitch)
    pixels = []
    for side, pixel, patch in zip(sides, inside, patches, strict=True):
        pixels += [replace(pixel, extent=side.length, limit=side.reached), patch]
    finishing = LayoutChange(
        form="input",
        tensor=like_input(conv.result),
        origin=tuple(side.origin for side in sides),
        rows=batch_first([*pixels, batch]),
        columns=_channels(groups, groups.c, sums.group_stride),
        runs_along_rows=~CHANNELS_LAST,
    ).finish(sums.slice, sums.is_staged, CHANNELS_LAST & (groups.c % 4 == 0))
    has_zeros = (groups.merged > 1) | transposed.has_zeros(sides)
    multiplying = sum_over_windows(tiling, images, Filter(weights, in_place, has_zeros), sums)
    limits = groups.limits() + transposed.limits(sides)
    return limits + preparing + dy.packing + multiplying + finishing


def filter_gradient(tiling: SplitPixels) -> Work:
    element, groups = tiling.element, mergeable()
    x = input_images(element, channel_multiple(element, OVERHANG), groups)
    dy = output_gradient(element, PIXEL_MULTIPLE_BYTES // element.size, groups)
    is_direct = CHANNELS_LAST & (x.channels == conv.group_c)
    sums = Sums(groups.k, conv.taps * x.channels, groups.count, is_direct, are_groups_stacked=True)
    images = Images(x.pointer, groups.count, x.channels, WINDOWS)
    finishing = filter_rows(x.channels, conv.result, groups).finish(sums.slice, sums.is_staged)
    multiplying = sum_over_pixels(tiling, images, dy.pointer, dy.channels, sums)
    return groups.limits() + x.packing + dy.packing + multiplying + finishing
