"""Moves a tensor, tile by tile, to and from a stack of matrices, and transforms each tile.

A plane is a matrix of tiles by channels, and holds one element of every transformed tile. With a
stride, each phase of the input and of the filter counts as a channel of its own, which leaves a
convolution with a stride of 1 and a smaller filter:

    pixels   a b a b a b a b   ->   a a a a   taps   u v u v u   ->   u u u
                                    b b b b                           v v 0
"""

from dataclasses import dataclass, fields, replace

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    Value,
    ceil_div,
    conv,
    define,
    f32,
    i32,
    i64,
    maximum,
    ptr,
    round_up,
    select,
    u32,
    u64,
)
from generator.expand.expression import expression
from generator.expand.window import Strides

from ...products.ffma.partition import divisor
from ...products.ffma.tile import WORD
from .algorithm import Matrix

THREADS = 128
BYTES_PER_NANOSECOND = 2500
LAUNCH_NANOSECONDS = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class Tiles:
    """A tensor and its tiles. Along h, element i of tile t, in phase f, is the pixel

    origin_h + f + (t * advance + i) * step_h, where the transform gives `advance`.
    """

    images: Value
    channels: Value
    height: Value
    width: Value
    image_stride: Value
    channel_stride: Value
    row_stride: Value
    column_stride: Value
    tiles_h: Value = 1
    tiles_w: Value = 1
    origin_h: Value = 0
    origin_w: Value = 0
    step_h: Value = 1
    step_w: Value = 1
    phases_h: Value = 1
    phases_w: Value = 1
    # This many images take turns in the numbering of the tiles. Any beyond the last are zeros.
    interleave: Value = 1

    @property
    def count(self) -> Expr:
        return round_up(self.images, self.interleave) * self.tiles_h * self.tiles_w

    @property
    def phased_channels(self) -> Expr:
        return expression(self.channels) * self.phases_h * self.phases_w

    @property
    def size(self) -> Expr:
        return expression(self.images) * self.channels * self.height * self.width * WORD

    def in_phases(self, h: Value = conv.stride_h, w: Value = conv.stride_w) -> "Tiles":
        return replace(self, step_h=h, step_w=w, phases_h=h, phases_w=w)


def tensor(images: Value, channels: Value, height: Value, width: Value, strides: Strides) -> Tiles:
    return Tiles(
        images=images,
        channels=channels,
        height=height,
        width=width,
        image_stride=strides.n,
        channel_stride=strides.c,
        row_stride=strides.h,
        column_stride=strides.w,
    )


def either(condition: Expr, first: Tiles, second: Tiles) -> Tiles:
    pairs = ((x.name, getattr(first, x.name), getattr(second, x.name)) for x in fields(Tiles))
    return Tiles(**{name: x if x is y else select(condition, x, y) for name, x, y in pairs})


@dataclass(frozen=True)
class Transform:
    """`matrix` applied along both dimensions of a tile."""

    name: str
    matrix: Matrix
    advance: int

    def kernel(self, direction: str, is_split: bool = False) -> Kernel:
        terms = [[(i, float(x)) for i, x in enumerate(row) if x] for row in self.matrix]
        context = {
            "terms": terms,
            "side_in": len(self.matrix[0]),
            "side_out": len(self.matrix),
            "advance": self.advance,
            "threads": THREADS,
            "is_split": is_split,
        }
        name = f"conv_{direction}_{self.name}{'_split' if is_split else ''}"
        return Kernel(name, f"conv/transforms/{direction}.ptx.j2", "sm_90a", context)


class Planes:
    """`count` matrices, whose rows run along the channels or else along the tiles.

    Zeros pad them to whole 16 bytes of a row, and to a multiple of 4 rows. With `is_split`, each is
    stored as f32_split multiplies it: as three matrices of bf16.
    """

    def __init__(
        self, name: str, tiles: Tiles, count: int, along_channels: Value, is_split: bool = False
    ) -> None:
        self.tiles, self.along_channels, self.is_split = tiles, along_channels, is_split
        parts, self.element_bytes = (3, 2) if is_split else (1, WORD)
        extents = tiles.count, tiles.phased_channels
        run = select(along_channels, *extents[::-1])
        self.rows = define(f"{name}_rows", round_up(select(along_channels, *extents), 4))
        self.pitch = define(f"{name}_pitch", round_up(run, 16 // self.element_bytes))
        self.elements = self.rows * self.pitch
        self.size = self.elements * (count * parts * self.element_bytes)

    def requires(self) -> list[tuple[Value, str]]:
        fits = (maximum(self.rows, self.pitch) < 2**30) & (self.size < 2**37)
        return [(fits, "there must be under 2^30 tiles and channels, in under 128 GiB")]

    def nanoseconds(self) -> Expr:
        return LAUNCH_NANOSECONDS + (self.size + self.tiles.size) // BYTES_PER_NANOSECOND

    def spread(
        self, transform: Transform, source: Expr, planes: Expr, *, narrow: Value = 0
    ) -> Step:
        """`narrow` blocks span 8 rows, for a tensor that may lie the other way from the planes."""
        return self._step(transform.kernel("spread", self.is_split), source, planes, narrow, {})

    def collect(self, transform: Transform, planes: Expr, columns: Value | None = None) -> Step:
        """Writes the result. Planes that are cut short after `columns` have zeros beyond them."""
        stored = self.pitch if columns is None else columns
        arguments = {
            "pitch": u32(stored),
            "addend": ptr(conv.addend),
            "bias": ptr(select(conv.has_bias, conv.bias, conv.null)),
            "alpha_pointer": ptr(conv.alpha_pointer),
            "beta_pointer": ptr(conv.beta_pointer),
            "alpha": f32(conv.alpha),
            "beta": f32(conv.beta),
            "activation": u32(conv.activation),
        }
        return self._step(transform.kernel("collect"), conv.result, planes, 0, arguments)

    def _step(
        self, kernel: Kernel, tensor: Expr, planes: Expr, narrow: Value, more: dict[str, Argument]
    ) -> Step:
        tiles, pitch = self.tiles, self.pitch
        wide = select((pitch % 128 == 0) | (pitch > 1024), 128, select(pitch % 64 == 0, 64, 32))
        across = select(pitch <= 4, 4, select((pitch <= 16) | narrow, 16, wide))
        blocks_across = ceil_div(pitch, across)
        return Step(
            kernel=kernel,
            grid=[blocks_across * ceil_div(self.rows, THREADS // across)],
            block=[across, THREADS // across],
            dependent=1,
            arguments={
                "tensor": ptr(tensor),
                "planes": ptr(planes),
                "plane_bytes": u64(self.elements * self.element_bytes),
                **{
                    name: i64(expression(getattr(tiles, name)) * WORD)
                    for name in ("image_stride", "channel_stride", "row_stride", "column_stride")
                },
                **divisor("blocks_across", blocks_across),
                **divisor("interleave", tiles.interleave),
                **divisor("tiles_w", tiles.tiles_w),
                **divisor("tiles_h", tiles.tiles_h),
                **divisor("channels", tiles.channels),
                **divisor("phases_w", tiles.phases_w),
                **{
                    name: i32(getattr(tiles, name))
                    for name in ("height", "width", "origin_h", "origin_w", "step_h", "step_w")
                },
                "images": u32(tiles.images),
                "phased_channels": u32(tiles.phased_channels),
                "along_channels": u32(self.along_channels),
                "rows": u32(self.rows),
                "pitch": u32(pitch),
                **more,
            },
        )
