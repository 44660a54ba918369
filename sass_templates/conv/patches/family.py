"""The input gradient of a layer with few input channels, on sm_80 and later.

Those channels would leave most of a tile's columns empty. So a row of the product is a patch of the
input, and its columns are the channels of all the patch's pixels, as hopper/transposed.py explains.
"""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Knob, Variant, all_of, conv, maximum

from ..hopper import transposed
from ..hopper.operands import prepared_filter
from ..implicit.multiplier import Multiplier
from ..implicit.operands import InPackets, Source
from ..implicit.passes import total, with_batch
from ..implicit.places import Axis, Bounds, Digit, Move, View
from ..implicit.product import Operand, Product
from ..implicit.variant import variant_of
from ..shared.axes import BATCH_LAST, WINDOWS, Number, Window
from ..shared.work import Work

MAX_CHANNELS = 4


@dataclass(frozen=True)
class ConvPatches(Family):
    type: Literal["f32", "f16", "bf16", "tf32"]
    tile: tuple[int, int, int]
    stages: int = 3

    def variant(self) -> Variant:
        multiplier = Multiplier(self.type, self.tile, self.stages)
        strides: list[Number] = [Knob("patch_w", [1, 2, 4]), Knob("patch_h", [1, 2, 4]), 1]
        sides = [transposed.Side(x, count) for x, count in zip(WINDOWS, strides, strict=True)]
        product = _product(sides, multiplier.size)
        fits = product.columns.count <= self.tile[1]
        # Windows that tile the input insert no zeros, however many tiles their columns fill.
        tiles_input = ((x.strides == 1) & (x.forward.stride == x.forward.taps) for x in sides)
        is_embedding = all_of(conv.c <= MAX_CHANNELS, *tiles_input)
        limits = Work(
            requires=[
                (conv.groups == 1, "it takes no groups"),
                (
                    all_of(*(x.stride <= x.taps for x in WINDOWS)),
                    "a stride must not be larger than the filter",
                ),
                (
                    (fits | is_embedding) & (product.columns.count > conv.c),
                    "a patch must have several pixels, and fit the tile or be one window",
                ),
            ]
        )
        limits += transposed.limits(sides)
        return variant_of("conv_patches", "input_gradient", multiplier, product, limits)


def _product(sides: list[transposed.Side], size: int) -> Product:
    dy, windows = InPackets(size).output_gradient(), [side.window for side in sides]
    dx = Source(conv.result, conv.input_strides, conv.c)
    spread = transposed.spread_filter(sides, conv.c, dy.channels, is_portable=True)
    weights, preparing = prepared_filter(spread, size)
    patches = [
        Digit(x.outputs, a=dy.pixel(x) * x.stride, result=dx.pixel(x) * side.length)
        for x, side in zip(windows, sides, strict=True)
    ]
    taps = [Digit(x.taps, a=dy.pixel(x) * x.dilation) for x in windows]
    depth = Axis("depth", [Digit(dy.channels, a=dy.channel, b=Move(1)), *taps])
    pixels = [Digit(side.length, result=dx.pixel(side.forward)) for side in sides]
    columns = Axis("columns", [Digit(conv.c, b=Move(depth.count), result=dx.channel), *pixels])
    source = View(
        origin=total(dy.pixel(x) * -x.pad for x in windows),
        bounds=Bounds("source", [x.size for x in windows], [_overhang(x) for x in windows]),
    )
    return Product(
        form="forward",
        rows=Axis("rows", with_batch(patches, Digit(conv.n, a=dy.image, result=dx.image))),
        columns=columns,
        depth=depth,
        groups=conv.groups,
        a=Operand(pointer=dy.pointer, view=source, elements=conv.n * dy.strides.n),
        b=Operand(pointer=weights, view=View(), elements=columns.count * depth.count),
        result=View(
            origin=total(dx.pixel(side.forward) * side.origin for side in sides),
            bounds=Bounds("result", [x.size for x in WINDOWS], [side.length for side in sides]),
        ),
        result_elements=conv.n * conv.c * conv.input_pixels,
        runs_along_rows=BATCH_LAST,
        has_zeros=transposed.has_zeros(sides),
        preparation=preparing + dy.packing,
    )


def _overhang(x: Window) -> Number:
    last = (x.outputs - 1) * x.stride + (x.taps - 1) * x.dilation - x.pad
    return maximum(x.pad, last + 1 - x.size)
