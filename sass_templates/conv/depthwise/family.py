"""Any convolution with one input channel in each group, by FFMA on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Value, Variant, all_of, conv, minimum, size_of

from ..shared.axes import CHANNELS_LAST, WINDOWS, Number, Pass, Window
from .kernels import Kernels


@dataclass(frozen=True)
class ConvDepthwise(Family):
    type: Literal["f16", "bf16", "f32"]
    computes: Pass
    # How many a thread takes at once.
    channels: Literal[1, 4]

    def variant(self) -> Variant:
        kernels = Kernels(self.type, self.channels)
        if self.computes == "filter_gradient":
            work = kernels.correlate()
        else:
            work = kernels.slide(is_forward=self.computes == "forward")
        requires: list[tuple[Value, str]] = [
            (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
            (conv.type == self.type, f"the type must be {self.type}"),
            (conv.groups == conv.c, "each group must have one input channel"),
            (
                all_of(*(_farthest(x) < 2**30 for x in WINDOWS)),
                "each extent of the padded input must be below about 2^28",
            ),
        ]
        if self.channels == 4:
            is_aligned = minimum(conv.align_input, conv.align_output_gradient) >= 4 * kernels.size
            if self.computes != "filter_gradient":
                written = minimum(conv.align_result, conv.align_addend)
                is_aligned &= written >= 4 * size_of(conv.type_result)
            requires += [
                (
                    CHANNELS_LAST & (conv.k == conv.c) & (conv.c % 4 == 0),
                    "the channels must be last, a multiple of 4, and have one filter each",
                ),
                (is_aligned, "the images must be aligned to four elements"),
            ]
        return Variant(
            name=f"conv_depthwise_{self.type}_{self.computes}_x{self.channels}",
            operation="conv",
            supports=[conv.asymmetric_padding],
            tile=(64, 16 * self.channels, 16 * self.channels),
            requires=[*requires, *work.requires],
            cost=work.cost,
            steps=work.steps,
        )


def _farthest(x: Window) -> Number:
    """A bound on the coordinates that a kernel works out along an axis."""
    return x.size + x.pad + x.outputs * x.stride + x.taps * x.dilation
