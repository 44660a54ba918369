"""Layers with 1 to 4 input channels, folded so that they fill Hopper's tensor cores.

The input is packed once, padded, with the rows of one vertical stride interleaved. Cut into cells,
it is an image with many channels, which few taps slide over with no stride.
"""

from dataclasses import dataclass

from generator.expand import (
    Knob,
    Workspace,
    all_of,
    ceil_div,
    conv,
    define,
    reject_unless,
    round_up,
    select,
)

from ..hopper import transposed
from ..hopper.base import OnTensorCores
from ..hopper.folding import SIZE, Folding, cells
from ..hopper.gather import OVERHANG, Images
from ..hopper.kernels import SplitPixels
from ..hopper.operands import prepared_filter
from ..hopper.passes import channel_multiple, output_gradient
from ..hopper.products import Filter, Sums, Windows, sum_over_windows
from ..shared.axes import (
    BATCH_LAST,
    WINDOWS,
    Digit,
    Number,
    Window,
    batch_first,
    in_order,
    like_input,
    product,
    with_batch,
)
from ..shared.layout_change import LayoutChange
from ..shared.work import Work

MAX_CHANNELS = 4
CELL_MULTIPLE = 16  # The elements of the narrowest box.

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
        reject_unless(self.type in ("f16", "bf16"), "first layers are folded only in 16-bit types")

    @staticmethod
    def forward(tiling: Windows) -> Work:
        return _LIMITS + _folding().forward(tiling)

    @staticmethod
    def input_gradient(tiling: Windows) -> Work:
        """Patches of many pixels make up for the few channels."""
        strides: list[Number] = [Knob("patch_w", [1, 2, 4, 8]), Knob("patch_h", [1, 2, 4, 8]), 1]
        sides = [transposed.Side(x, count) for x, count in zip(WINDOWS, strides, strict=True)]
        dy = output_gradient(tiling.element, channel_multiple(tiling.element, OVERHANG))
        windows = tuple(side.window for side in sides)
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
            runs_along_rows=BATCH_LAST,
        ).finish(sums.slice, 1)
        is_covered = all_of(*(x.stride <= x.taps for x in WINDOWS))
        limits = Work(
            requires=[
                (is_covered, "a stride must not be larger than the filter"),
                (sums.columns <= tiling.tile_n, "a patch must fit the tile"),
            ]
        )
        images = Images(dy.pointer, 1, dy.channels, windows)
        spread = Filter(weights, has_zeros=transposed.has_zeros(sides))
        multiplying = sum_over_windows(tiling, images, spread, sums)
        limits = _LIMITS + limits + transposed.limits(sides)
        return limits + preparing + dy.packing + multiplying + finishing

    @staticmethod
    def filter_gradient(tiling: SplitPixels) -> Work:
        return _LIMITS + _folding().filter_gradient(tiling)


def _folding() -> Folding:
    outputs = Knob("outputs", [1, 2, 4, 8, 16])
    width, height = define("cell_width", outputs * conv.stride_w), conv.stride_h
    multiple: Number = CELL_MULTIPLE
    for factor in (2, 4, 8, 16):
        multiple = select(width * height % factor == 0, CELL_MULTIPLE // factor, multiple)
    channels = define("padded_c", round_up(select(conv.c == 3, 4, conv.c), multiple))

    across = ceil_div(conv.q, outputs)
    taps_w, taps_h = ceil_div(conv.s + width - conv.stride_w, width), ceil_div(conv.r, height)
    w = Window("w", across + taps_w - 1, taps_w, across, pad=0)
    h = Window("h", conv.p + taps_h - 1, taps_h, conv.p, pad=0)
    cell = width * height * channels
    pitch = w.size * cell
    folded = Workspace("folded_input", conv.n * conv.d * h.size * pitch * SIZE)
    rows = [Digit(h.size, h=height), Digit(conv.d, d=1), Digit(conv.n, n=1)]
    packing = LayoutChange(
        form="folded_input",
        tensor=like_input(conv.input),
        origin=(-conv.pad_w, -conv.pad_h, 0),
        rows=batch_first(in_order(rows, pitch)),
        columns=in_order(cells(channels, height, w.size * width)),
        runs_along_rows=BATCH_LAST,
    ).pack(folded, SIZE)
    return Folding(
        outputs=outputs,
        images=Images(folded, 1, cell, (w, h, WINDOWS[2])),
        packing=packing,
        cell_width=width,
        cell_height=height,
        channels=channels,
    )
