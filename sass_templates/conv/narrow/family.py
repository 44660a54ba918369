"""Layers with few channels in the result, widened by computing neighbouring pixels together.

A product with 64 columns or fewer waits for its loads. Two or four pixels in a row cost some
products with zeros, but load their common taps once.
"""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Knob,
    Value,
    all_of,
    ceil_div,
    conv,
    define,
    reject_unless,
    select,
)

from ...products.hopper.elements import Element
from ..hopper import transposed
from ..hopper.base import OnTensorCores
from ..hopper.folding import SIZE, Folding, repeated_bias
from ..hopper.gather import Images, in_cells
from ..hopper.kernels import SplitPixels
from ..hopper.operands import prepared_filter
from ..hopper.passes import channel_multiple, input_images, output_gradient
from ..hopper.products import Filter, Sums, Windows, sum_over_windows
from ..shared.axes import CHANNELS_LAST, WINDOWS, Window, product
from ..shared.work import Work

NEIGHBOURS = Knob("neighbours", [2, 4])

# The neighbours then have no tap in common, and are read as one pixel that has all their channels.
_IS_POINTWISE = all_of(
    conv.s == 1, conv.stride_w == 1, conv.pad_w == 0, conv.q == conv.w, conv.w % NEIGHBOURS == 0
)
_MOST_SHORT_CHANNELS = 96  # Of all neighbours.


@dataclass(frozen=True)
class ConvNarrow(OnTensorCores):
    prefix = "conv_narrow"

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.type in ("f16", "bf16"), "layers are widened only in 16-bit types")

    @staticmethod
    def forward(tiling: Windows) -> Work:
        return _limits(conv.k, tiling.tile_n, _is_short(conv.c)) + _folding(tiling.element).forward(
            tiling
        )

    @staticmethod
    def input_gradient(tiling: Windows) -> Work:
        dy = output_gradient(tiling.element, channel_multiple(tiling.element, _IS_POINTWISE))
        cell = _cell_width(transposed.Side(WINDOWS[0], NEIGHBOURS).window, dy.channels)
        sides = [transposed.Side(WINDOWS[0], NEIGHBOURS, cell), *map(transposed.Side, WINDOWS[1:])]
        spread = transposed.spread_filter(sides, conv.c, dy.channels)
        weights, preparing = prepared_filter(spread, SIZE)
        bias, repeating = repeated_bias(conv.c, NEIGHBOURS)
        windows = tuple(side.window for side in sides)
        rows = conv.n * product(x.outputs for x in windows)
        sums = Sums(rows, NEIGHBOURS * conv.c, 1, is_direct=1, bias=bias)
        images = Images(dy.pointer, 1, cell * dy.channels, windows)
        multiplying = sum_over_windows(tiling, images, Filter(weights, has_zeros=1), sums)
        is_matrix = CHANNELS_LAST & ~transposed.IS_STRIDED & (conv.w % NEIGHBOURS == 0)
        reason = "the channels must be last, the strides 1, and w a multiple of neighbours"
        limits = _limits(conv.c, tiling.tile_n, _is_short(conv.k)) + Work(
            requires=[(is_matrix, reason)]
        )
        return limits + transposed.limits(sides) + preparing + repeating + dy.packing + multiplying

    @staticmethod
    def filter_gradient(tiling: SplitPixels) -> Work:
        return _limits(conv.k, tiling.tile_m) + _folding(tiling.element).filter_gradient(tiling)


def _is_short(channels: Expr) -> Expr:
    """Whether a sum leaves most of its only step empty, which neighbours would fill."""
    return _IS_POINTWISE & (conv.taps == 1) & (NEIGHBOURS * channels <= _MOST_SHORT_CHANNELS)


def _limits(channels: Expr, room: int, is_short: Value = 0) -> Work:
    return Work(
        requires=[
            (
                (NEIGHBOURS * channels <= room) | is_short,
                "the channels of a row's pixels must fit the tile, unless the sum is short",
            ),
            ((conv.groups == 1) & (conv.dilation_w == 1), "it takes no groups or dilation along w"),
        ]
    )


def _cell_width(x: Window, channels: Expr) -> Expr:
    """As many pixels as fill a box, if the images can be read that way where they are."""
    width: Expr | int = 1
    for count in (2, 4):
        fits = (count * channels <= 64) & (x.size % count == 0) & (x.stride % count == 0)
        width = select(fits & (x.pad >= 0), count, width)
    return define("cell_width", select(_IS_POINTWISE, NEIGHBOURS, width))


def _folding(element: Element) -> Folding:
    x = input_images(element, channel_multiple(element, _IS_POINTWISE))
    stride = NEIGHBOURS * conv.stride_w
    reach = conv.s + stride - conv.stride_w
    pixels = Window("w", conv.w, reach, ceil_div(conv.q, NEIGHBOURS), conv.pad_w, stride)
    cell = _cell_width(pixels, x.channels)
    window = in_cells(pixels, cell)
    return Folding(
        outputs=NEIGHBOURS,
        images=Images(x.pointer, 1, cell * x.channels, (window, *WINDOWS[1:])),
        packing=x.packing,
        cell_width=cell,
        cell_height=1,
        channels=x.channels,
        lead=window.pad * cell - conv.pad_w,
    )
