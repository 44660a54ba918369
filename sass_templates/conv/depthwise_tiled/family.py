"""The usual depthwise layers, by FFMA on tiles in shared memory, on sm_80 and later.

The kernels take their element type at launch: it matters only where they read and write.
"""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Variant, conv, one_of, reject_unless

from ..shared.axes import Pass
from .channels_first import ChannelsFirst
from .channels_last import ChannelsLast
from .window import RUN, Window


@dataclass(frozen=True)
class ConvDepthwiseTiled(Family):
    computes: Pass
    layout: Literal["channels_last", "channels_first"]
    # The side of a square filter, or "line" for a 1-D filter of any length.
    filter: Literal[3, 5, 7, "line"]
    stride: Literal[1, 2] = 1

    def variant(self) -> Variant:
        is_last = self.layout == "channels_last"
        window = Window(self.computes, 0 if self.filter == "line" else self.filter, self.stride)
        if window.is_line:
            reject_unless(not is_last and self.stride == 1, "a line is channels first, at stride 1")
        work = (ChannelsLast if is_last else ChannelsFirst)(window).work()
        shape = "line" if window.is_line else f"{self.filter}x{self.filter}"
        return Variant(
            name=f"conv_depthwise_tiled_{self.computes}_{self.layout}_{shape}_s{self.stride}",
            operation="conv",
            tile=(16 * RUN, 32, RUN * window.up),
            requires=[
                (conv.layout == self.layout, f"the layout must be {self.layout}"),
                (one_of(conv.type, "f16", "bf16", "f32"), "the type must be f16, bf16 or f32"),
                *window.requirements(),
                *work.requires,
            ],
            cost=work.cost,
            steps=work.steps,
        )
