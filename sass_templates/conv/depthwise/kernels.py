"""The launches of the two depthwise kernels."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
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
    gcd,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    u32,
)
from generator.expand.window import Strides

from ...common.divisor import divisor
from ...common.epilogue import EPILOGUE_CODES
from ..shared.axes import BATCH_LAST, CHANNELS_LAST, WINDOWS, Window, product
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from ..shared.work import Work

THREADS = 256
MOST_ACROSS = 16  # Threads along the channels.
BLOCK_TAPS = 9
MAX_SHARED_BYTES = 48 * 1024
# From an H100. A thread's instructions are counted by the channels that it takes.
_INSTRUCTIONS_PER_NS_PER_SM = device.per_ns(81)
_BYTES_PER_NS = device.bandwidth(83)
_SLIDE_TAP_INSTRUCTIONS = {1: 38, 4: 58}
_CORRELATE_PIXEL_INSTRUCTIONS = {1: 170, 4: 215}
_PIXEL_LATENCY_NS = 700


@dataclass(frozen=True)
class Kernels:
    type: str
    channels: int

    @property
    def size(self) -> int:
        return 4 if self.type == "f32" else 2

    def slide(self, is_forward: bool) -> Work:
        source, result = [conv.input_strides, conv.output_strides][:: 1 if is_forward else -1]
        count = conv.k if is_forward else conv.c
        width, height, depth = (x.outputs if is_forward else x.size for x in WINDOWS)
        # A thread's pixels must meet the same taps.
        spacing = define(
            "spacing", round_up(ceil_div(width, 4), 1 if is_forward else conv.stride_w)
        )
        places = [minimum(spacing, width), height, depth]
        across: Expr | int = 0
        columns: Expr | int = 1
        shared_bytes: Expr | int = 0
        if self.channels == 4:
            fitting = ceil_log2(MAX_SHARED_BYTES // (16 * conv.taps) + 1) - 1
            across = define("across", maximum(minimum(self._across(), fitting), 0))
            columns, shared_bytes = ceil_div(count, 4 << across), conv.taps * (16 << across)
        indices = define("indices", conv.n * product(places) * (count if self.channels == 1 else 1))
        threads = indices << across
        filters = conv.group_k
        source_spacing = spacing * conv.stride_w if is_forward else spacing // conv.stride_w
        step = Step(
            kernel=self._kernel("slide"),
            grid=[ceil_div(threads, THREADS), columns],
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments={
                "epilogue": epilogue_arguments(),
                "source": ptr(conv.input if is_forward else conv.output_gradient),
                "source_bytes": {x: i64(step * self.size) for x, step in source._asdict().items()},
                "result_strides": {x: i64(step) for x, step in result._asdict().items()},
                "filter": {
                    "data": ptr(conv.filter),
                    "bytes": i64(conv.filter_strides.n * self.size),
                    "tap_bytes": i64(conv.filter_strides.w * self.size),
                },
                "pixel_bytes": u32(source.w * self.size),
                "type": u32(conv.type),
                "across": u32(across),
                "count": u32(indices),
                "first_channels": divisor(select(CHANNELS_LAST, count, 1)),
                "first_images": divisor(select(BATCH_LAST, conv.n, 1)),
                "last_channels": divisor(select(CHANNELS_LAST, 1, count)),
                **{
                    x.name: _sliding(x, n, is_forward) for x, n in zip(WINDOWS, places, strict=True)
                },
                "result_channels": u32(count),
                "result_width": u32(width),
                "spacing": u32(spacing),
                "source_spacing": u32(source_spacing),
                "terms": u32(1 if is_forward else filters),
                "sharers": divisor(filters if is_forward else 1),
            },
        )
        fits = (maximum(threads, source.w * self.size, conv.taps) < 2**31) & (columns < 65536)
        taps = conv.taps * (1 if is_forward else filters)
        if not is_forward:
            taps = ceil_div(taps, product(x.stride // gcd(x.stride, x.dilation) for x in WINDOWS))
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
        partial_sums = PartialSums(parts)
        step = Step(
            kernel=self._kernel("correlate", BLOCK_TAPS=BLOCK_TAPS, MOST_ACROSS=MOST_ACROSS),
            grid=[blocks, parts],
            block=[THREADS],
            arguments={
                "partial_sums": partial_sums.members(),
                "input": self._tensor(conv.input, conv.input_strides),
                "gradient": self._tensor(conv.output_gradient, conv.output_strides),
                "filter_stride": i64(conv.filter_strides.n),
                "tap_stride": i64(conv.filter_strides.w),
                "type": u32(conv.type),
                "across": u32(across),
                "filters": u32(conv.k),
                "sharers": u32(conv.group_k),
                "all_taps": u32(conv.taps),
                "pixels": u32(count),
                "part_pixels": u32(turns * lanes),
                "tap_blocks": divisor(tap_blocks),
                "first_images": divisor(select(BATCH_LAST, conv.n, 1)),
                **{x.name: _correlating(x) for x in WINDOWS},
            },
        )
        pixel_bytes = conv.output_strides.w * self.size
        fits = (
            maximum(count, blocks, conv.taps + BLOCK_TAPS, conv.input_pixels, pixel_bytes) < 2**31
        )
        turn = _CORRELATE_PIXEL_INSTRUCTIONS[self.channels]
        cost = self._cost(blocks * parts * THREADS * (turns + 3) * turn, turns * _PIXEL_LATENCY_NS)
        return Work(
            [step, partial_sums.step()],
            [(fits, "the pixels, their bytes and the filter's blocks must each be under 2^31")],
            {**cost, "reduce": partial_sums.cost_ns()},
        )

    def _across(self) -> Expr:
        """The logarithm of the threads that lie along the channels."""
        return ceil_log2(minimum(ceil_div(conv.k, self.channels), MOST_ACROSS))

    def _kernel(self, name: str, **macros: int) -> Kernel:
        """It takes the type at launch."""
        context = {"THREADS": THREADS, "CHANNELS": self.channels, **macros, **EPILOGUE_CODES}
        full_name = f"conv_depthwise_{name}_x{self.channels}"
        return Kernel(full_name, f"conv/depthwise/{name}.cu", "sm_80", context)

    def _tensor(self, pointer: Expr, strides: Strides) -> Arguments:
        return {
            "data": ptr(pointer),
            "image": i64(strides.n * self.size),
            "channel": i64(strides.c * self.size),
            "pixel": u32(strides.w * self.size),
        }

    def _cost(self, instructions: Expr, latency_ns: Expr) -> dict[str, Value]:
        per_ns = conv.sm_count * _INSTRUCTIONS_PER_NS_PER_SM
        issue = define("issue_ns", maximum(instructions // per_ns, latency_ns))
        moved = conv.n * (conv.c * conv.input_pixels + conv.k * conv.output_pixels) * self.size
        # A thread waits for its loads, so the shorter of the two is only half hidden.
        memory = moved // _BYTES_PER_NS
        return {"launch": 3000, "main_loop": issue, "memory": memory - minimum(memory, issue) // 2}


def _sliding(x: Window, places: Value, is_forward: bool) -> Arguments:
    lead = x.pad if is_forward else ceil_div((x.taps - 1) * x.dilation, x.stride)
    shared = gcd(x.stride, x.dilation)
    return {
        "places": divisor(places),
        "sources": u32(x.size if is_forward else x.outputs),
        "taps": u32(x.taps),
        "scale": u32(x.stride if is_forward else 1),
        "start": u32(0 if is_forward else x.pad + lead * x.stride),
        "dilation": u32(x.dilation),
        "lead": u32(lead),
        "divisor": divisor(1 if is_forward else x.stride),
        "period": u32(1 if is_forward else x.stride // shared),
        "step": i32(x.dilation if is_forward else -(x.dilation // shared)),
    }


def _correlating(x: Window) -> Arguments:
    return {
        "outputs": divisor(x.outputs),
        "taps": divisor(x.taps),
        "size": u32(x.size),
        "stride": u32(x.stride),
        "dilation": u32(x.dilation),
        "pad": u32(x.pad),
    }
