"""The launches that copy an operand first, for problems where that may pay."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    Workspace,
    ceil_div,
    conv,
    device,
    gcd,
    ptr,
    round_up,
    select,
    u32,
)

from ..shared.axes import CHANNELS_LAST, Digit, Tensor, in_order
from ..shared.layout_change import LAUNCH_NS, LayoutChange
from ..shared.work import Work
from .window import ADDRESS_BITS, Dense, Layer, divisor

# 1 copies a dense operand that TMA cannot read in place. With 0, each tile's loaders gather it.
PACKS = Knob("packs", [1, 0])

_THREADS, _COLUMNS = 128, 16  # Of a block of pack_filter.cu.


@dataclass(frozen=True, eq=False)
class Packed:
    """A dense operand whose columns are `pitch` apart."""

    slice: Workspace
    pitch: Expr
    work: Work


def packed_filter(layer: Layer, weights: Dense, layer_arguments: Arguments) -> Packed:
    bits, pitch = 128 // layer.packet, round_up(layer.taps, layer.packet)
    matrices = layer.phases * conv.groups
    packed = conv.prepared_filter(PACKS * matrices * weights.columns * pitch * (bits // 8))
    term_blocks, column_blocks = ceil_div(pitch, _THREADS), ceil_div(weights.columns, _COLUMNS)
    context = {
        "ELEMENT": f"uint{bits}_t",
        "THREADS": _THREADS,
        "COLUMNS": _COLUMNS,
        "ADDRESS_BITS": ADDRESS_BITS,
    }
    name = f"conv_channels_first_pack_filter_b{bits}"
    step = Step(
        kernel=Kernel(name, "conv/channels_first/pack_filter.cu", "sm_90a", context),
        when=PACKS,
        grid=[term_blocks * column_blocks * matrices],
        block=[_THREADS],
        dependent=1,
        arguments={
            "layer": layer_arguments,
            "filter": weights.arguments(weights.pointer),
            "packed": ptr(packed),
            "pitch": u32(pitch),
            "term_blocks": divisor(term_blocks),
            "column_blocks": divisor(column_blocks),
            "groups": divisor(conv.groups),
        },
    )
    ns = LAUNCH_NS + 2 * packed.size // device.bandwidth(60)
    cost = {"layout": select(~conv.constant_filter & PACKS, ns, 0)}
    return Packed(packed, pitch, Work([step], cost=cost))


def packed_gradient(packet: int) -> Packed:
    """A row for each filter, with the pixels of all images. Images of zeros pad it."""
    pixels, size = conv.output_pixels, 16 // packet
    images = round_up(conv.n, packet // gcd(pixels, packet))
    packed = Workspace("packed_gradient", PACKS * conv.k * images * pixels * size)
    change = LayoutChange(
        form="batched_planes",
        tensor=Tensor(conv.output_gradient, (pixels, 1, 1), conv.output_strides),
        rows=in_order([Digit(conv.k, c=1)], images * pixels),
        columns=in_order([Digit(pixels, w=1), Digit(images, n=1, limit=conv.n)]),
        runs_along_rows=CHANNELS_LAST,
    )
    return Packed(packed, images * pixels, change.pack(packed, size, PACKS))


def turned_input(packet: int) -> tuple[Expr, Expr, Work]:
    """The input with its channels first, how far apart its planes are, and what makes it so."""
    pixels, size = conv.input_pixels, 16 // packet
    if size == 2:  # conv_wgmma reads these types in place.
        return conv.input, pixels, Work()
    pitch = round_up(pixels, packet)
    turned = Workspace("packed_input", CHANNELS_LAST * conv.n * conv.c * pitch * size)
    change = LayoutChange(
        form="padded_planes",
        tensor=Tensor(conv.input, (pixels, 1, 1), conv.input_strides),
        rows=in_order([Digit(conv.c, c=1), Digit(conv.n, n=1)], pitch),
        columns=in_order([Digit(pitch, w=1)]),
        runs_along_rows=1,
    )
    work = change.pack(turned, size, CHANNELS_LAST)
    return select(CHANNELS_LAST, turned, conv.input), select(CHANNELS_LAST, pitch, pixels), work
