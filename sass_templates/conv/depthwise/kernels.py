"""The launches of the two depthwise kernels."""

from dataclasses import dataclass, replace

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Knob,
    Step,
    Value,
    ceil_div,
    ceil_log2,
    conv,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    u32,
)
from generator.expand.expression import expression

from ...common.portable import CODES
from ..shared.axes import (
    CHANNELS_LAST,
    WINDOWS,
    Axis,
    Digit,
    Window,
    batch_first,
    divisor,
    like_input,
    like_output,
)
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from ..shared.work import Work

THREADS = 256
MOST_ACROSS = 16  # Threads along the channels.
BLOCK_TAPS = 9
MAX_SHARED_BYTES = 48 * 1024
# Estimates. A thread's instructions are counted by the channels that it takes.
_INSTRUCTIONS_PER_NS_PER_SM = device.per_ns(81)
_BYTES_PER_NS = device.bandwidth(83)
_SLIDE_TAP_INSTRUCTIONS = {1: 40, 4: 70}
_CORRELATE_PIXEL_INSTRUCTIONS = {1: 200, 4: 280}
_PIXEL_LATENCY_NS = 700

_FILTER = {"filter_stride": i64(conv.filter_strides.n), "filter_tap": i64(conv.filter_strides.w)}


@dataclass(frozen=True)
class Kernels:
    type: str
    channels: int

    @property
    def size(self) -> int:
        return 4 if self.type == "f32" else 2

    def slide(self, is_forward: bool) -> Work:
        source = like_input(conv.input) if is_forward else like_output(conv.output_gradient)
        result = like_output(conv.result) if is_forward else like_input(conv.result)
        count, strides = conv.k if is_forward else conv.c, result.strides
        width, height, depth = result.extents
        # A thread's pixels must meet the same taps.
        spacing = define(
            "spacing", round_up(ceil_div(width, 4), 1 if is_forward else conv.stride_w)
        )
        digits = [
            Digit(minimum(spacing, width), w=1, dense=strides.w),
            Digit(height, h=1, dense=strides.h),
            Digit(depth, d=1, dense=strides.d),
            Digit(conv.n, n=1, dense=strides.n),
        ]
        across: Expr | int = 0
        columns: Expr | int = 1
        shared_bytes: Expr | int = 0
        if self.channels == 4:
            fitting = ceil_log2(MAX_SHARED_BYTES // (16 * conv.taps) + 1) - 1
            across = define("across", maximum(minimum(self._across(), fitting), 0))
            columns, shared_bytes = ceil_div(count, 4 << across), conv.taps * (16 << across)
        else:
            digits.insert(3, Digit(select(CHANNELS_LAST, 1, count), c=1, dense=strides.c))
            digits = [Digit(select(CHANNELS_LAST, count, 1), c=1, dense=1), *batch_first(digits)]
        pixels = Axis("pixel", digits)
        threads = define("threads", expression(pixels.count) << across)
        filters = conv.group_k
        source_spacing = spacing * conv.stride_w if is_forward else spacing // conv.stride_w
        # The kernel adds all but the image's offset itself.
        images = source.strides._replace(**dict.fromkeys("cdhw", expression(0)))
        arguments = {
            **replace(source, strides=images).arguments(),
            **{f"source_stride_{x}": i64(getattr(source.strides, x)) for x in "cdh"},
            **pixels.arguments(),
            **{key: x for axis in WINDOWS for key, x in _sliding(axis, is_forward).items()},
            **divisor("taps", conv.taps),
            **_FILTER,
            **epilogue_arguments(),
            "filter": ptr(conv.filter),
            "across": u32(across),
            "terms": u32(1 if is_forward else filters),
            "sharers": u32(filters if is_forward else 1),
            "pixel_bytes": u32(source.strides.w * self.size),
            "result_channels": u32(count),
            "result_w": u32(width),
            "spacing": u32(spacing),
            "result_spacing": i64(spacing * strides.w),
            "source_spacing": u32(source_spacing),
        }
        step = Step(
            kernel=self._kernel("slide", pixels=pixels.operands()),
            grid=[ceil_div(threads, THREADS), columns],
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments=arguments,
        )
        fits = (maximum(threads, source.strides.w * self.size, conv.taps) < 2**31) & (
            columns < 65536
        )
        taps = conv.taps * (1 if is_forward else filters)
        instructions = threads * columns * (200 + taps * _SLIDE_TAP_INSTRUCTIONS[self.channels])
        return Work(
            [step],
            [
                (fits, "the result must be under 2^31 threads and 65536 blocks of channels"),
                (shared_bytes <= MAX_SHARED_BYTES, "four filters must fit shared memory"),
            ],
            self._cost(instructions, taps * 100),
        )

    def correlate(self) -> Work:
        across = define("across", select(CHANNELS_LAST, self._across(), 0))
        tap_blocks = ceil_div(conv.taps, BLOCK_TAPS)
        blocks = define("blocks", ceil_div(conv.k, self.channels << across) * tap_blocks)
        count, lanes = conv.n * conv.output_pixels, THREADS >> across
        # How many blocks for each SM the sum is split to make; 0 needs no workspace.
        wanted = Knob("blocks_per_sm", [2, 4, 0]) * conv.sm_count // blocks
        parts = define("parts", maximum(minimum(wanted, count // (4 * lanes)), 1))
        turns = define("turns", ceil_div(count, parts * lanes))
        partial_sums, dy = PartialSums(parts), conv.output_strides
        spatial = [Digit.along(x, x.outputs, x.stride, dense=getattr(dy, x.name)) for x in WINDOWS]
        pixels = Axis("pixel", batch_first([*spatial, Digit(conv.n, n=1, dense=dy.n)]))
        window = Axis("window", [Digit.along(x, x.taps, x.dilation) for x in WINDOWS])
        step = Step(
            kernel=self._kernel("correlate", pixels=pixels.operands(), window=window.operands()),
            grid=[blocks, parts],
            block=[THREADS],
            arguments={
                **like_input(conv.input).arguments(tuple(-x.pad for x in WINDOWS)),
                **pixels.arguments(),
                **window.arguments(),
                **_FILTER,
                **partial_sums.arguments(),
                "output_gradient": ptr(conv.output_gradient),
                "gradient_stride": i64(dy.c),
                "across": u32(across),
                "filters": u32(conv.k),
                "sharers": u32(conv.group_k),
                "all_taps": u32(conv.taps),
                "tap_blocks": u32(tap_blocks),
                "part_pixels": u32(turns * lanes),
            },
        )
        fits = maximum(count, blocks, conv.taps) < 2**31
        turn = _CORRELATE_PIXEL_INSTRUCTIONS[self.channels]
        cost = self._cost(blocks * parts * THREADS * (turns + 3) * turn, turns * _PIXEL_LATENCY_NS)
        return Work(
            [step, partial_sums.step()],
            [(fits, "the output's pixels, and the filter's blocks, must each be under 2^31")],
            {**cost, "reduce": partial_sums.cost_ns()},
        )

    def _across(self) -> Expr:
        """The logarithm of the threads that lie along the channels."""
        return ceil_log2(minimum(ceil_div(conv.k, self.channels), MOST_ACROSS))

    def _kernel(self, name: str, **axes: object) -> Kernel:
        context = {
            "type": self.type, "channels": self.channels, "threads": THREADS, "codes": CODES,
            "taps": BLOCK_TAPS, "most_across": MOST_ACROSS, **axes,
        }  # fmt: skip
        full_name = f"conv_depthwise_{name}_{self.type}_x{self.channels}"
        return Kernel(full_name, f"conv/depthwise/{name}.ptx.j2", "sm_80", context)

    def _cost(self, instructions: Expr, latency_ns: Expr) -> dict[str, Value]:
        issue = maximum(instructions // (conv.sm_count * _INSTRUCTIONS_PER_NS_PER_SM), latency_ns)
        moved = conv.n * (conv.c * conv.input_pixels + conv.k * conv.output_pixels) * self.size
        return {
            "launch": 3000,
            "main_loop": issue,
            "memory": maximum(moved // _BYTES_PER_NS - issue, 0),
        }


def _sliding(x: Window, is_forward: bool) -> dict[str, Argument]:
    """The lead keeps what is divided from being negative."""
    lead = x.pad if is_forward else ceil_div((x.taps - 1) * x.dilation, x.stride)
    return {
        f"taps_{x.name}": u32(x.taps),
        f"scale_{x.name}": u32(x.stride if is_forward else 1),
        f"start_{x.name}": u32(0 if is_forward else x.pad + lead * x.stride),
        f"step_{x.name}": i32(x.dilation if is_forward else -x.dilation),
        f"lead_{x.name}": u32(lead),
        **divisor(f"divisor_{x.name}", 1 if is_forward else x.stride),
    }
