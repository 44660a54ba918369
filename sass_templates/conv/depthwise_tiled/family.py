"""The usual depthwise layers, and groups of 4, by FFMA, from sm_80 on.

The kernels take their element type at launch: it matters only where they read and write.
"""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Variant, conv, one_of, reject_unless

from ..shared.axes import Pass
from .channels_first import ChannelsFirst
from .channels_last import ChannelsLast
from .unaligned import Unaligned
from .window import RUN, Window


@dataclass(frozen=True)
class ConvDepthwiseTiled(Family):
    computes: Pass
    layout: Literal["channels_last", "channels_first"]
    # The side of a square filter, or "line" for a 1-D filter of any length.
    filter: Literal[3, 5, 7, "line"]
    stride: Literal[1, 2] = 1
    # The channels of a group, in the input and in the output.
    group: Literal[1, 4] = 1
    # For 16-bit channels last, where a pixel is no multiple of 16 bytes or does not start on them.
    unaligned: bool = False

    def variant(self) -> Variant:
        is_last = self.layout == "channels_last"
        size = 0 if self.filter == "line" else self.filter
        window = Window(self.computes, size, self.stride, self.group)
        if self.group > 1:
            reject_unless((size, self.stride) == (3, 1), "groups of 4 are for 3 x 3, at stride 1")
        if window.is_line:
            reject_unless(not is_last and self.stride == 1, "a line is channels first, at stride 1")
        if self.unaligned:
            reject_unless(is_last and self.group == 1, "unaligned is channels last, in groups of 1")
            work = Unaligned(window).work()
        else:
            work = (ChannelsLast if is_last else ChannelsFirst)(window).work()
        shape = "line" if window.is_line else f"{self.filter}x{self.filter}"
        shape += f"_s{self.stride}" + (f"_g{self.group}" if self.group > 1 else "")
        shape += "_unaligned" if self.unaligned else ""
        return Variant(
            name=f"conv_depthwise_tiled_{self.computes}_{self.layout}_{shape}",
            operation="conv",
            tile=(16 * RUN, 32, RUN * window.up),
            requires=[
                (conv.layout == self.layout, f"the layout must be {self.layout}"),
                (one_of(conv.type, "f16", "bf16", "f32"), "the type must be f16, bf16 or f32"),
                *window.requirements(),
                *work.requires,
            ],
            cost=work.cost,
            supports=[conv.asymmetric_padding],
            steps=work.steps,
        )
