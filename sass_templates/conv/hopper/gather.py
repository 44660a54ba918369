"""Channels-last images as TMA's im2col mode gathers them. gather.ptx.j2 reads these arguments."""

from dataclasses import dataclass, replace

from generator.expand import (
    Argument,
    Expr,
    Knob,
    Step,
    Value,
    all_of,
    ceil_div,
    conv,
    define,
    device,
    i32,
    im2col_map,
    maximum,
    minimum,
    select,
    u32,
)

from ...products.hopper.elements import Element
from ...products.hopper.launch import MAX_EXTENT
from ...products.hopper.tiling import STAGE_DEPTH_BYTES
from ..shared.axes import Number, Window, divisor, product

LEAST_SPAN_BYTES = 32  # One wgmma's depth.
PIXEL_MULTIPLE_BYTES = 16  # Of any pixel that TMA can address.
MAX_STRIDE = 8

OVERHANG = Knob("overhang", [0, 1])


@dataclass(frozen=True, eq=False)
class Images:
    pointer: Expr
    groups: Number
    # Of one group: a multiple of the least span, unless the boxes overhang.
    channels: Expr
    windows: tuple[Window, ...]


def in_cells(x: Window, cell: Number) -> Window:
    """The same window over an image that has `cell` of these pixels in each of its own, widened to
    whole ones. Unless `cell` is 1, it must divide the size and the stride, with no dilation."""
    pad = (x.pad + (cell - 1)) // cell
    taps = ceil_div(pad * cell - x.pad + x.taps, cell)
    return replace(x, size=x.size // cell, taps=taps, pad=pad, stride=x.stride // cell)


class Gather:
    """A box is as many channels wide as divides their number: 128, 64 or 32 bytes.

    Narrow boxes load more slowly. So where `may_overhang` holds, the knob `overhang` can take
    full ones instead, the last of each tap reaching past the channels. With None, all are full.
    """

    def __init__(self, images: Images, element: Element, may_overhang: Value | None) -> None:
        self.images, self.element = images, element
        self.windows = [_defined(window) for window in images.windows]
        self.channels = define("channels", images.channels)
        row_bytes = self.channels * element.size
        dividing = select(row_bytes % 128 == 0, 128, select(row_bytes % 64 == 0, 64, 32))
        self._is_sensible: Value = 1
        overhang: Value = 1
        if may_overhang is not None:
            overhang = OVERHANG
            self._is_sensible = (overhang == 0) | ((dividing < STAGE_DEPTH_BYTES) & may_overhang)
        self.span_bytes = define("span_bytes", select(overhang, STAGE_DEPTH_BYTES, dividing))
        self.span = self.span_bytes // element.size
        self.tap_boxes = define("tap_boxes", ceil_div(self.channels, self.span))
        self.taps = define("taps", product(x.taps for x in self.windows))
        self.pixel_pitch = element.planes * images.groups * self.channels
        self.pixels = define("pixels", conv.n * product(x.outputs for x in self.windows))
        depth = self.windows[-1]
        # Even over a single plane, a transposed window can have further taps, which must see zeros.
        self.is_volume = define(
            "is_volume", (maximum(depth.size, depth.taps, depth.outputs) > 1) | (depth.pad != 0)
        )

    @property
    def bytes(self) -> Expr:
        """The bytes that are read: the whole images, or less if the windows skip pixels."""
        pixels = conv.n * product(x.size for x in self.windows)
        return minimum(pixels, self.pixels * self.taps) * self.pixel_pitch * self.element.size

    def reread_bytes(self, pixels_at_once: Expr) -> Expr:
        """Those that later taps fetch from DRAM again, because L2 has lost them.

        A tap goes through all channels, and a stride of taps goes by before a pixel comes again.
        """
        pixel_bytes = self.pixel_pitch * self.element.size
        between = pixels_at_once * self.windows[0].stride * pixel_bytes
        # Each half of an H100's L2 keeps a copy of what its own SMs read.
        lost_percent = minimum(maximum(100 * between // device.l2_bytes - 60, 0), 100)
        return (self.pixels * self.taps * pixel_bytes - self.bytes) // 100 * lost_percent

    def requires(self) -> list[tuple[Value, str]]:
        limit = define("corner_limit", select(self.is_volume, 16, 128))
        corners = [corner for x in self.windows for corner in _corners(x)]
        reaches = [(x.taps - 1) * x.dilation for x in self.windows]
        extents = (self.pixels, self.taps * self.tap_boxes * self.span, self.pixel_pitch)
        image_bytes = product(x.size for x in self.windows) * extents[2] * self.element.size
        return [
            (self._is_sensible, "the channels must leave room for an overhang, and allow one"),
            (
                maximum(*(x.stride for x in self.windows)) <= MAX_STRIDE,
                f"TMA takes strides up to {MAX_STRIDE}",
            ),
            (
                all_of(
                    minimum(*corners) >= -limit,
                    maximum(*corners) < limit,
                    maximum(*reaches) < 2 * limit,
                ),
                "for TMA, windows must start within 128 pixels of the image's edges, and span "
                "under 256; in 3 dimensions, 16 and 32",
            ),
            (
                (maximum(*extents) < MAX_EXTENT) & (image_bytes < 2**40),
                "pixels, and taps times channels, must each number under 2^31 - 4096",
            ),
        ]

    def with_map(self, step: Step, name: str, pixels: Value) -> list[Step]:
        """The step once for each rank that the map may have. Its boxes have so many pixels."""
        return [
            replace(
                step,
                when=self.is_volume == rank - 4,
                arguments={**step.arguments, name: self._map(rank, pixels)},
            )
            for rank in (4, 5)
        ]

    def _map(self, rank: int, pixels: Value) -> Argument:
        windows = self.windows[: rank - 2]
        extents = [self.pixel_pitch, *(x.size for x in windows), conv.n]
        lower, upper = zip(*map(_corners, windows), strict=True)
        return im2col_map(
            self.images.pointer,
            element=self.element.map_type,
            extents=extents,
            strides=[product(extents[:axis]) * self.element.size for axis in range(1, rank)],
            channels=self.span,
            pixels=pixels,
            lower=lower,
            upper=upper,
            element_strides=[1, *(x.stride for x in windows), 1],
            swizzle=self.span_bytes,
        )

    def pixel_arguments(self) -> dict[str, Argument]:
        arguments = {"is_volume": u32(self.is_volume), "group_channels": u32(self.channels)}
        for x in self.windows:
            arguments |= {
                **divisor(f"outputs_{x.name}", x.outputs),
                f"lower_{x.name}": i32(-x.pad),
                f"step_{x.name}": u32(x.stride),
                f"dilation_{x.name}": u32(x.dilation),
            }
        return arguments

    def box_arguments(self) -> dict[str, Argument]:
        return {
            "images": u32(conv.n),
            "span": u32(self.span),
            "span_bytes": u32(self.span_bytes),
            "taps": u32(self.taps),
            **({"groups": u32(self.images.groups)} if self.element.planes > 1 else {}),
            **divisor("tap_boxes", self.tap_boxes),
            **divisor("taps_w", self.windows[0].taps),
            **divisor("taps_h", self.windows[1].taps),
        }


def _defined(window: Window) -> Window:
    """A stride that is never taken does not count against TMA's limit."""
    values = {**vars(window), "stride": select(window.outputs > 1, window.stride, 1)}
    name = values.pop("name")
    return Window(name, **{key: define(f"{name}_{key}", value) for key, value in values.items()})


def _corners(x: Window) -> tuple[Number, Number]:
    """Where the first and the last window start, counted from the first and the last pixel."""
    return -x.pad, (x.outputs - 1) * x.stride - x.pad - (x.size - 1)
