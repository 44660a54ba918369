"""How the output is cut into tiles, and the patch of the input that each sees."""

from generator.expand import (
    Argument,
    Expr,
    Knob,
    Value,
    ceil_div,
    conv,
    define,
    device,
    i32,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    u32,
)

from ..shared.axes import CHANNELS_LAST, IS_FLAT, PADDED, Number, divisor

MAX_SEGMENT = 512
RESERVED_BYTES = 1024  # Of shared memory, by the driver for each block.
BATCH = 8  # The pixels that a thread loads at once.
# Estimates.
CYCLES_PER_US = device.clock_mhz * 86 // 100
LOAD_LATENCY_NS = 900
BYTES_PER_NS = device.bandwidth(90)


class Patch:
    """A tile is `rows` whole rows, or with rows = 1 a part of one: its pixels are consecutive."""

    def __init__(self, pixel_bytes: Number, tap_columns: Expr) -> None:
        """`tap_columns` is how many columns a window is read over."""
        self.rows = Knob("rows", [1, 2, 3, 4, 7, 8, 16])
        self.tiles_across = select(self.rows == 1, ceil_div(conv.q, MAX_SEGMENT), 1)
        self.tile_width = define("tile_width", ceil_div(conv.q, self.tiles_across))
        self.tile_pixels = self.rows * self.tile_width
        self.tiles_down = ceil_div(conv.p, self.rows)
        self.tiles = define("tiles", conv.n * self.tiles_down * self.tiles_across)
        width = (self.tile_width - 1) * conv.stride_w + tap_columns
        self.width = define("patch_width", round_up(width, 2))
        height = (self.rows - 1) * conv.stride_h + (conv.r - 1) * conv.dilation_h + 1
        self.pixels = define("patch_pixels", self.width * height)
        self.pixel_bytes = pixel_bytes
        self.bytes = self.pixels * pixel_bytes

    def requires(self) -> list[tuple[Value, str]]:
        padded = PADDED[0] * PADDED[1]
        return [
            (
                CHANNELS_LAST & (conv.c <= 4) & (conv.groups == 1),
                "there must be one group of at most 4 channels, which are last",
            ),
            (IS_FLAT, "it takes one or two dimensions"),
            (self.rows <= conv.p, "a tile must not be taller than the output"),
            (
                maximum(8 * padded, 2 * self.tiles, 256 * conv.k, conv.stride_w * self.bytes)
                < 2**31,
                "an image must have under 2^28 pixels, and the batch under 2^30 tiles",
            ),
            (conv.stride_h * self.bytes < 2**31, "the strides must not be that large"),
        ]

    def arguments(self) -> dict[str, Argument]:
        row_bytes = self.width * self.pixel_bytes
        integers = {
            "channels": conv.c, "channel_bytes": 2 * conv.c, "height": conv.h, "width": conv.w,
            "image_bytes": 2 * conv.c * conv.h * conv.w, "patch_pixels": self.pixels,
            "stride_h": conv.stride_h, "stride_w": conv.stride_w,
            "output_height": conv.p, "output_width": conv.q, "output_pixels": conv.p * conv.q,
            "filter_count": conv.k, "output_bytes": 2 * conv.k,
            "tiles": self.tiles, "tile_height": self.rows,
            "window_step_w": conv.stride_w * self.pixel_bytes,
            "window_step_h": conv.stride_h * row_bytes, "tap_step_h": conv.dilation_h * row_bytes,
        }  # fmt: skip
        return {
            "input": ptr(conv.input),
            "origin_h": i32(-conv.pad_h),
            "origin_w": i32(-conv.pad_w),
            **{name: u32(value) for name, value in integers.items()},
            **divisor("patch_width", self.width),
            **divisor("tile_width", self.tile_width),
            **divisor("tiles_across", self.tiles_across),
            **divisor("tiles_down", self.tiles_down),
        }


class Crew:
    """The blocks that stay resident and share the tiles; `copies` of them take each tile."""

    def __init__(self, patch: Patch, shared_bytes: Expr, most_per_sm: int, copies: Expr) -> None:
        self.patch, self.shared_bytes, self.copies = patch, shared_bytes, copies
        fitting = (conv.max_shared_bytes + RESERVED_BYTES) // (shared_bytes + RESERVED_BYTES)
        self.per_sm = define("blocks_per_sm", minimum(fitting, most_per_sm))
        room = maximum(self.per_sm * conv.sm_count // copies, 1)
        self.blocks = define("blocks", minimum(patch.tiles, room))

    def requires(self) -> list[tuple[Value, str]]:
        return [
            (self.per_sm > 0, "a tile's patch must fit shared memory"),
            (self.copies < 65536, "there must be under 65536 blocks of filters and taps"),
        ]

    def cost(self, threads: int, cycles: Expr, latency_ns: Expr) -> dict[str, Value]:
        """Multiplying a tile takes an SM's `cycles`, and its slowest warp `latency_ns`."""
        patch = self.patch
        busy = (cycles + patch.pixels // 3) * 1000 // CYCLES_PER_US
        alone = latency_ns + ceil_div(patch.pixels, BATCH * threads) * LOAD_LATENCY_NS
        together = minimum(self.per_sm, ceil_div(self.blocks * self.copies, conv.sm_count)) * busy
        tile = maximum(alone, together) + minimum(alone, together) // 3
        main_loop = define("main_loop_ns", ceil_div(patch.tiles, self.blocks) * tile)
        moved = 2 * conv.n * (conv.c * conv.input_pixels + conv.k * conv.output_pixels)
        return {
            "launch": 3000,
            "main_loop": main_loop,
            "memory": maximum(moved // BYTES_PER_NS - main_loop, 0),
            "contention": minimum(moved // BYTES_PER_NS, main_loop) // 6,
        }
