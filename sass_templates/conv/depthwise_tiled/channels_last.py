"""The launches of slide_last.cu and correlate_last.cu."""

from generator.expand import (
    Arguments,
    Expr,
    ceil_div,
    conv,
    define,
    maximum,
    minimum,
    round_up,
    u32,
)

from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .bands import Bands
from .code import Code
from .cost import cost_of, parts_of, resident_blocks
from .window import ELEMENT_BYTES, RUN, WARPS, Window

_VALUE = 3  # A warp's instructions for a value that a step reads or writes.


def has_whole_packets(window: Window) -> Expr:
    alignment = minimum(conv.align_input, conv.align_output_gradient)
    if window.computes != "filter_gradient":
        alignment = minimum(alignment, conv.align_result, conv.align_addend)
    return (conv.c * ELEMENT_BYTES % 16 == 0) & (alignment >= 16)


class ChannelsLast:
    def __init__(self, window: Window) -> None:
        self.window, self.code = window, Code(window, "last")
        self.bands = Bands(window, [64, 32, 16, 8, 4])
        self.channel_blocks = ceil_div(conv.c, 32)
        self.stages = 4 if window.down == 1 else 3  # As in queue.cuh.

    def work(self) -> Work:
        is_correlation = self.window.computes == "filter_gradient"
        row = (maximum(conv.w, conv.q) + 64) * conv.c
        fits = (row < 2**28) & (self.bands.count * self.channel_blocks < 2**30)
        requires = [
            (has_whole_packets(self.window), "each pixel must be aligned to 16 bytes"),
            (fits, "a row must have under 2^28 elements, and the grid under 2^30 warps"),
        ]
        return Work(requires=requires) + (self._correlate() if is_correlation else self._slide())

    def _slide(self) -> Work:
        window = self.window
        results = WARPS * window.up * -(-window.width // 4) * 4
        queues = WARPS * self._queue_bytes(window.span, window.down)
        shared_bytes = define("shared_bytes", 128 * (window.weights + results) + queues)
        blocks = self.channel_blocks * ceil_div(self.bands.count, WARPS)
        step = self.code.slide(blocks, shared_bytes, layer=self._layer())
        resident = resident_blocks(self.code, shared_bytes)
        cost = cost_of(window, blocks, resident, self.bands.instructions(_VALUE), 1, self._drift())
        return Work([step], cost=cost)

    def _correlate(self) -> Work:
        window = self.window
        queues = self._queue_bytes(window.span, window.down) + self._queue_bytes(RUN, 1)
        warp_bytes = define("warp_bytes", maximum(queues, 128 * window.weights))
        resident = resident_blocks(self.code, WARPS * warp_bytes)
        parts, turns = parts_of(ceil_div(self.bands.count, WARPS), self.channel_blocks, resident)
        partial_sums, blocks = PartialSums(parts), self.channel_blocks * parts
        step = self.code.correlate(
            blocks,
            WARPS * warp_bytes,
            partial_sums,
            layer=self._layer(),
            parts=u32(parts),
            warp_bytes=u32(warp_bytes),
        )
        moves = window.steps(self.bands.rows) * (RUN * (window.depth - 1))
        instructions = turns * (self.bands.instructions(_VALUE) + moves)
        # These blocks stay to the end, and with more than about three on an SM they spread further.
        crowd = (ceil_div(blocks, conv.sm_count) - 3) * window.stride * ELEMENT_BYTES
        drift = self._drift() // 2 + 70 * maximum(crowd - 4, 0)
        cost = cost_of(window, blocks, resident, instructions, turns, drift)
        return Work([step, partial_sums.step()], cost={**cost, "reduce": partial_sums.cost_ns()})

    def _layer(self) -> Arguments:
        return {
            **self.code.layer_arguments(),
            **self.bands.arguments(channel_blocks=self.channel_blocks),
        }

    def _queue_bytes(self, pixels: int, rows: int) -> Expr:
        return self.stages * rows * round_up(32 * pixels * ELEMENT_BYTES, 512)

    def _drift(self) -> Expr:
        """Memory is slower with long bands, likely because neighbouring warps fall out of step."""
        return self.bands.rows * self.window.stride * ELEMENT_BYTES
