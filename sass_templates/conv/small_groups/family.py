"""f32 layers in small groups, by FFMA. Their sums are too short for f32_split."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Arguments,
    Family,
    Kernel,
    Step,
    Value,
    Variant,
    all_of,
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
    select,
    u32,
)
from generator.expand.window import Strides

from ...common.activation import ACTIVATION_CODES
from ...common.divisor import divisor
from ..shared.axes import CHANNELS_LAST, WINDOWS, Window
from ..shared.epilogue import epilogue_arguments

THREADS, PIXELS = 256, 4
MAX_SHARED_BYTES = 48 * 1024
# Estimates. A trip is one load for each of a thread's pixels, and their products.
BYTES_PER_NS = device.bandwidth(83)
TAP_CYCLES, TRIP_CYCLES = 20, {1: 14, 4: 40}


@dataclass(frozen=True)
class ConvSmallGroups(Family):
    computes: Literal["forward", "input_gradient"]
    # How many channels one access takes. 4 needs channels last, in groups of multiples of 4.
    width: Literal[1, 4]

    def variant(self) -> Variant:
        is_forward = self.computes == "forward"
        way = 1 if is_forward else -1
        summed, channels = [conv.group_c, conv.group_k][::way]
        source, result = [conv.input_strides, conv.output_strides][::way]
        filter_summed, filter_channel = [conv.filter_strides.c, conv.filter_strides.n][::way]
        source_pixels, result_pixels = [conv.input_pixels, conv.output_pixels][::way]
        pixels = define("pixels", conv.n * result_pixels)

        quads = define("quads", conv.groups * ceil_div(channels, 4))
        across = define("across", select(CHANNELS_LAST, minimum(ceil_log2(quads), 3), 0))
        grid = [ceil_div(pixels, PIXELS * THREADS >> across), ceil_div(quads, 1 << across)]
        shared_bytes = 16 * conv.taps * summed << across
        epilogue = epilogue_arguments()
        del epilogue["type_result"]
        arguments: Arguments = {
            "epilogue": epilogue,
            "source": ptr(conv.input if is_forward else conv.output_gradient),
            "source_strides": _strides(source),
            "result_strides": _strides(result),
            "filter": {
                "data": ptr(conv.filter),
                "group": i64(conv.group_k * conv.filter_strides.n),
                "channel": i64(filter_channel),
                "summed": i64(filter_summed),
                "tap": i64(conv.filter_strides.w),
            },
            "across": u32(across),
            "groups": u32(conv.groups),
            "summed": u32(summed),
            "channels": u32(channels),
            "result_pixels": u32(pixels),
            **{x.name: _axis(x, is_forward) for x in WINDOWS},
        }
        name = f"conv_small_groups_f32_{self.computes}_x{self.width}"
        context = {
            "THREADS": THREADS, "PIXELS": PIXELS, "WIDTH": self.width,
            "TRANSPOSED": int(not is_forward), **ACTIVATION_CODES,
        }  # fmt: skip
        step = Step(
            kernel=Kernel(name, "conv/small_groups/conv.cu", "sm_80", context),
            grid=grid,
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments=arguments,
        )
        warps = ceil_div(grid[0] * grid[1], conv.sm_count) * THREADS // 32
        tap_cycles = TAP_CYCLES + summed // self.width * TRIP_CYCLES[self.width]
        main_loop = warps * conv.taps * tap_cycles * 1000 // device.clock_mhz
        moved = 4 * conv.groups * (conv.n * source_pixels * summed + pixels * channels)
        extents = (conv.n * source_pixels, pixels + PIXELS * THREADS)
        return Variant(
            name=name,
            operation="conv",
            supports=[conv.asymmetric_padding],
            tile=(PIXELS * THREADS >> 3, 4, self.width),
            requires=[
                (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
                (conv.type == "f32", "the type must be f32"),
                (conv.groups > 1, "it is for layers in groups"),
                *self._vector_requirements(),
                (shared_bytes <= MAX_SHARED_BYTES, "a group's filter must fit shared memory"),
                (
                    (maximum(*extents, *(x.size + 2 * x.pad for x in WINDOWS)) < 2**31)
                    & (grid[1] < 65536),
                    "there must be under 2^31 pixels, and 2^16 blocks of channels",
                ),
            ],
            cost={"launch": 3000, "main_loop": maximum(main_loop, moved // BYTES_PER_NS)},
            steps=[step],
        )

    def _vector_requirements(self) -> list[tuple[Value, str]]:
        if self.width == 1:
            return []
        alignment = minimum(conv.align_input, conv.align_output_gradient, conv.align_result)
        are_quads = all_of(conv.group_c % 4 == 0, conv.group_k % 4 == 0, alignment >= 16)
        return [(CHANNELS_LAST & are_quads, "each group must be aligned vectors of 4 channels")]


def _strides(strides: Strides) -> Arguments:
    return {"image": i64(strides.n), "channel": i64(strides.c), "pixel": i64(strides.w)}


def _axis(x: Window, is_forward: bool) -> Arguments:
    return {
        "results": divisor(x.outputs if is_forward else x.size),
        "sources": i32(x.size if is_forward else x.outputs),
        "taps": i32(x.taps),
        "scale": i32(x.stride if is_forward else 1),
        "origin": i32(-x.pad if is_forward else x.pad),
        "step": i32(x.dilation if is_forward else -x.dilation),
        "divisor": divisor(1 if is_forward else x.stride),
    }
