"""The launches of slide_unaligned.cu and correlate_unaligned.cu."""

from generator.expand import (
    Arguments,
    Expr,
    ceil_div,
    conv,
    define,
    maximum,
    u32,
)

from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .bands import Bands
from .channels_last import has_whole_packets
from .code import Code
from .cost import cost_of, parts_of, resident_blocks
from .window import ELEMENT_BYTES, RUN, THREADS, Window

_VALUE = 5  # A warp's instructions for a value that a step reads or writes.
# stage() of slide_unaligned.cu waits for one batch of weights at a time.
_BATCH, _BATCH_WEIGHTS = 80, 7 * THREADS
# Thousandths more bytes, for the sectors that warps share.
_SHARED_SECTORS = 300


class Unaligned:
    def __init__(self, window: Window) -> None:
        self.window, self.code = window, Code(window, "unaligned")
        self.is_correlation = window.computes == "filter_gradient"
        self.bands = Bands(window, [32, 16, 8, 4, 2])
        # A wide slice has long runs of memory, but each block reads or writes all its filters.
        widest = 96 if window.size == 3 and not self.is_correlation else 48
        self.slices = define("slices", ceil_div(conv.c, widest))
        self.slice_channels = define("slice_channels", ceil_div(conv.c, self.slices))

    def work(self) -> Work:
        window = self.window
        row = (maximum(conv.w, conv.q) + 64) * conv.c
        threads = self.bands.count * self.slices * self.slice_channels
        requires = [
            (ELEMENT_BYTES == 2, "the type must be f16 or bf16"),
            (
                (row < 2**26) & (threads < 2**30),
                "a row must have under 2^26 elements, and the grid under 2^30 threads",
            ),
        ]
        # The default library has no aligned variant for 7 x 7 at stride 2.
        if (window.size, window.stride) != (7, 2):
            requires.append(
                (~has_whole_packets(window), "some pixel must not be aligned to 16 bytes")
            )
        return Work(requires=requires) + (
            self._correlate() if self.is_correlation else self._slide()
        )

    def _slide(self) -> Work:
        window = self.window
        shared_bytes = 4 * self.slice_channels * window.weights
        blocks = self.slices * ceil_div(self.bands.count * self.slice_channels, THREADS)
        step = self.code.slide(blocks, shared_bytes, layer=self._layer())
        resident = resident_blocks(self.code, shared_bytes)
        batches = define("batches", ceil_div(self.slice_channels * window.weights, _BATCH_WEIGHTS))
        instructions = self.bands.instructions(_VALUE) + batches * _BATCH
        cost = cost_of(window, blocks, resident, instructions, batches, self._drift())
        return Work([step], cost=cost)

    def _correlate(self) -> Work:
        window = self.window
        shared_bytes = 4 * THREADS * window.weights
        resident = resident_blocks(self.code, shared_bytes)
        pieces = ceil_div(self.bands.count * self.slice_channels, THREADS)
        parts, _ = parts_of(pieces, self.slices, resident)
        slots = define("slots", parts * THREADS // self.slice_channels)
        turns = ceil_div(self.bands.count, slots)
        partial_sums, blocks = PartialSums(parts), self.slices * parts
        step = self.code.correlate(
            blocks,
            shared_bytes,
            partial_sums,
            layer=self._layer(),
            slots=u32(slots),
            taps=u32(window.weights),
        )
        moves = window.steps(self.bands.rows) * (RUN * (window.depth - 1))
        instructions = turns * (self.bands.instructions(_VALUE) + moves)
        cost = cost_of(window, blocks, resident, instructions, turns, self._drift())
        return Work([step, partial_sums.step()], cost={**cost, "reduce": partial_sums.cost_ns()})

    def _layer(self) -> Arguments:
        return {
            **self.code.layer_arguments(),
            **self.bands.arguments(slices=self.slices, slice_channels=self.slice_channels),
        }

    def _drift(self) -> Expr:
        return _SHARED_SECTORS + self.bands.rows * self.window.stride * ELEMENT_BYTES
