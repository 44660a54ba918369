"""Layers with 1 to 4 input channels, folded so that they fill Hopper's tensor cores."""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Knob,
    Workspace,
    all_of,
    conv,
    define,
    reject_unless,
    round_up,
    select,
    size_of,
)
from generator.expand.expression import expression
from generator.expand.window import Strides

from ..conv_wgmma import transposed
from ..conv_wgmma.base import OnTensorCores
from ..conv_wgmma.gather import Images
from ..conv_wgmma.kernels import SplitPixels
from ..conv_wgmma.operands import (
    CHANNELS_LAST,
    ZEROS_RULED_OUT,
    in_order,
    prepared_filter,
    with_batch,
)
from ..conv_wgmma.passes import output_gradient
from ..conv_wgmma.products import Filter, Sums, Windows, sum_over_pixels, sum_over_windows
from ..convolution.axes import WINDOWS, Digit, Number, Tensor, like_input, product
from ..convolution.layout_change import LayoutChange, Work
from .folding import SIZE, Folding

MAX_CHANNELS = 4

_LIMITS = Work(
    requires=[
        (
            (conv.c <= MAX_CHANNELS) & (conv.groups == 1),
            f"there must be one group of at most {MAX_CHANNELS} channels",
        ),
        ((conv.dilation_w == 1) & (conv.dilation_h == 1), "h and w must have no dilation"),
    ]
)


@dataclass(frozen=True)
class ConvFirstLayer(OnTensorCores):
    prefix = "conv_first_layer"

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(self.type != "tf32", "first layers are folded only in 16-bit types")

    @staticmethod
    def forward(tiling: Windows) -> Work:
        folding = Folding()
        images, packing = folding.images()
        weights, preparing = prepared_filter(folding.filter(), SIZE)
        bias, repeating = _repeated_bias(folding)
        sums = Sums(folding.rows, folding.outputs * conv.k, 1, folding.output_fits, bias=bias)
        finishing = folding.output(conv.result, sums.pitch).finish(
            sums.slice, sums.is_staged, CHANNELS_LAST & (conv.k % 4 == 0)
        )
        multiplying = sum_over_windows(tiling, images, Filter(weights), sums)
        zeros = Work(requires=[(~conv.direct_only, ZEROS_RULED_OUT)])
        return _LIMITS + zeros + preparing + repeating + packing + multiplying + finishing

    @staticmethod
    def input_gradient(tiling: Windows) -> Work:
        """Patches of many pixels make up for the few channels."""
        strides: list[Number] = [Knob("patch_w", [1, 2, 4, 8]), Knob("patch_h", [1, 2, 4, 8]), 1]
        sides = [transposed.Side(x, count) for x, count in zip(WINDOWS, strides, strict=True)]
        dy, windows = output_gradient(SIZE), tuple(side.window for side in sides)
        weights, preparing = prepared_filter(
            transposed.spread_filter(sides, conv.c, dy.channels), SIZE
        )
        pixels = [Digit.along(x.forward, x.length) for x in sides]
        columns = in_order([Digit(conv.c, c=1), *pixels])
        rows = conv.n * product(x.outputs for x in windows)
        sums = Sums(rows, product(digit.extent for digit in columns), 1, is_direct=0)
        finishing = LayoutChange(
            form="patches",
            tensor=like_input(conv.result),
            origin=tuple(side.origin for side in sides),
            rows=with_batch([side.patches for side in sides], sums.pitch),
            columns=columns,
            runs_along_rows=conv.layout == "batch_last",
        ).finish(sums.slice, 1)
        is_covered = all_of(*(x.stride <= x.taps for x in WINDOWS))
        limits = Work(
            requires=[
                (is_covered, "a stride must not be larger than the filter"),
                (sums.columns <= tiling.tile_n, "a patch must fit the tile"),
            ]
        )
        images = Images(dy.pointer, 1, dy.channels, windows)
        multiplying = sum_over_windows(tiling, images, Filter(weights), sums)
        limits = _LIMITS + limits + transposed.limits(sides)
        return limits + preparing + dy.packing + multiplying + finishing

    @staticmethod
    def filter_gradient(tiling: SplitPixels) -> Work:
        folding = Folding()
        images, packing = folding.images()
        rows = folding.outputs * conv.k
        pitch = round_up(rows, 16 // SIZE)
        in_place = folding.output_fits & (conv.align_output_gradient >= 16) & (pitch == rows)
        is_packed = define("packs_gradient", ~in_place)
        packed = Workspace("packed_gradient", is_packed * folding.rows * pitch * SIZE)
        packing += folding.output(conv.output_gradient, pitch).pack(packed, SIZE, is_packed)
        sums = Sums(rows, folding.window_elements, 1, is_direct=0)
        gradient = select(is_packed, packed, conv.output_gradient)
        multiplying = sum_over_pixels(tiling, images, gradient, pitch, sums)
        lacks_zeros = (conv.q % folding.outputs == 0) | ~conv.direct_only
        zeros = Work(
            requires=[(lacks_zeros, "direct_only rules out a gradient filled up with zeros")]
        )
        return _LIMITS + zeros + packing + multiplying + folding.unfold_filter(sums.slice)


def _repeated_bias(folding: Folding) -> tuple[Expr, Work]:
    """A copy for each output of a cell."""
    is_repeated = define(
        "repeats_bias", conv.has_bias & folding.output_fits & (folding.outputs > 1)
    )
    size = size_of(conv.type_result)
    copies = Workspace("biases", is_repeated * round_up(folding.outputs * conv.k * size, 16))
    # Copied as halves, whatever its type.
    change = LayoutChange(
        form="bias",
        tensor=Tensor(conv.bias, (1, 1, 1), Strides(*map(expression, (0, 1, 0, 0, 0)))),
        rows=[Digit(1)],
        columns=in_order([Digit(conv.k * size // SIZE, c=1), Digit(folding.outputs)]),
    )
    return select(is_repeated, copies, conv.bias), change.pack(copies, SIZE, is_repeated)
