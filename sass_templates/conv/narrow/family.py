"""Layers with few channels in the result, widened by computing neighbouring pixels together.

A product with 64 columns or fewer waits for its loads. Two or four pixels in a row cost some
products with zeros, but load their common taps once.
"""

from dataclasses import dataclass

from generator.expand import Expr, Knob, ceil_div, conv, define, reject_unless, select

from ...products.hopper.elements import Element
from ..hopper import transposed
from ..hopper.base import OnTensorCores
from ..hopper.folding import SIZE, Folding, repeated_bias
from ..hopper.gather import Images, in_cells
from ..hopper.kernels import SplitPixels
from ..hopper.operands import prepared_filter
from ..hopper.passes import input_images, output_gradient
from ..hopper.products import Filter, Sums, Windows, sum_over_windows
from ..shared.axes import CHANNELS_LAST, WINDOWS, Window, product
from ..shared.work import Work

NEIGHBOURS = Knob("neighbours", [2, 4])


@dataclass(frozen=True)
class ConvNarrow(OnTensorCores):
    prefix = "conv_narrow"

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.type in ("f16", "bf16"), "layers are widened only in 16-bit types")

    @staticmethod
    def forward(tiling: Windows) -> Work:
        return _limits(conv.k, tiling.tile_n) + _folding(tiling.element).forward(tiling)

    @staticmethod
    def input_gradient(tiling: Windows) -> Work:
        dy = output_gradient(tiling.element)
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
        limits = _limits(conv.c, tiling.tile_n) + Work(requires=[(is_matrix, reason)])
        return limits + transposed.limits(sides) + preparing + repeating + dy.packing + multiplying

    @staticmethod
    def filter_gradient(tiling: SplitPixels) -> Work:
        return _limits(conv.k, tiling.tile_m) + _folding(tiling.element).filter_gradient(tiling)


def _limits(channels: Expr, room: int) -> Work:
    return Work(
        requires=[
            (NEIGHBOURS * channels <= room, "the channels of a row's pixels must fit the tile"),
            ((conv.groups == 1) & (conv.dilation_w == 1), "it takes no groups or dilation along w"),
        ]
    )


def _cell_width(x: Window, channels: Expr) -> Expr:
    """As many pixels as fill a box, if the images can be read that way where they are."""
    width: Expr | int = 1
    for count in (2, 4):
        fits = (count * channels <= 64) & (x.size % count == 0) & (x.stride % count == 0)
        width = select(fits & (x.pad >= 0), count, width)
    return define("cell_width", width)


def _folding(element: Element) -> Folding:
    x, stride = input_images(element), NEIGHBOURS * conv.stride_w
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
