"""The launches of slide_unaligned.cu and correlate_unaligned.cu."""

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Step,
    ceil_div,
    conv,
    define,
    i32,
    maximum,
    round_up,
    u32,
)

from ...common.divisor import divisor
from ..shared.epilogue import epilogue_arguments
from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .channels_last import has_whole_packets
from .code import Code
from .cost import cost_of, parts_of, resident_blocks
from .window import ELEMENT_BYTES, RUN, THREADS, Window

# A warp's instructions beside its multiply-adds: to start a band, for a step, and for a value that
# a step reads or writes.
_BAND, _STEP, _VALUE = 300, 50, 5
# stage() of slide_unaligned.cu waits for one batch of weights at a time.
_BATCH, _BATCH_WEIGHTS = 80, 7 * THREADS
# Thousandths more bytes, for the sectors that warps share.
_SHARED_SECTORS = 300


class Unaligned:
    def __init__(self, window: Window) -> None:
        self.window, self.code = window, Code(window, "unaligned")
        self.is_correlation = window.computes == "filter_gradient"
        h, w = window.axes
        most_rows = Knob("rows", [32, 16, 8, 4, 2])
        even_share = ceil_div(h.covered, ceil_div(h.covered, most_rows))
        self.rows = define("rows_of_band", round_up(even_share, window.up))
        self.bands = define("bands", ceil_div(h.covered, self.rows))
        self.strips = define("strips", ceil_div(w.covered, window.width))
        self.items = define("items", conv.n * self.bands * self.strips)
        # A wide slice has long runs of memory, but each block reads or writes all its filters.
        widest = 96 if window.size == 3 and not self.is_correlation else 48
        self.slices = define("slices", ceil_div(conv.c, widest))
        self.slice_channels = define("slice_channels", ceil_div(conv.c, self.slices))

    def work(self) -> Work:
        window = self.window
        row = (maximum(conv.w, conv.q) + 64) * conv.c
        threads = self.items * self.slices * self.slice_channels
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
        blocks = self.slices * ceil_div(self.items * self.slice_channels, THREADS)
        step = Step(
            kernel=self.code.kernel,
            grid=[blocks],
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments={
                "epilogue": epilogue_arguments(),
                **window.operand_arguments(),
                "layer": self._layer(),
            },
        )
        resident = resident_blocks(self.code, shared_bytes)
        batches = define("batches", ceil_div(self.slice_channels * window.weights, _BATCH_WEIGHTS))
        instructions = self._band_instructions() + batches * _BATCH
        cost = cost_of(window, blocks, resident, instructions, batches, self._drift())
        return Work([step], cost=cost)

    def _correlate(self) -> Work:
        window = self.window
        shared_bytes = 4 * THREADS * window.weights
        resident = resident_blocks(self.code, shared_bytes)
        pieces = ceil_div(self.items * self.slice_channels, THREADS)
        parts, _ = parts_of(pieces, self.slices, resident)
        slots = define("slots", parts * THREADS // self.slice_channels)
        turns = ceil_div(self.items, slots)
        partial_sums, blocks = PartialSums(parts), self.slices * parts
        step = Step(
            kernel=self.code.kernel,
            grid=[blocks],
            block=[THREADS],
            shared_bytes=shared_bytes,
            arguments={
                "partial_sums": partial_sums.members(),
                **window.operand_arguments(),
                "layer": self._layer(),
                "slots": u32(slots),
                "taps": u32(window.weights),
            },
        )
        moves = window.steps(self.rows) * (RUN * (window.depth - 1))
        instructions = turns * (self._band_instructions() + moves)
        cost = cost_of(window, blocks, resident, instructions, turns, self._drift())
        return Work([step, partial_sums.step()], cost={**cost, "reduce": partial_sums.cost_ns()})

    def _layer(self) -> Arguments:
        return {
            **self.code.layer_arguments(),
            "rows": i32(self.rows),
            "slices": divisor(self.slices),
            "slice_channels": divisor(self.slice_channels),
            "strips": divisor(self.strips),
            "bands": divisor(self.bands),
            "items": u32(self.items),
        }

    def _drift(self) -> Expr:
        return _SHARED_SECTORS + self.rows * self.window.stride * ELEMENT_BYTES

    def _band_instructions(self) -> Expr:
        window = self.window
        values = window.down * window.span + window.up * window.width
        products = self.rows * (RUN * window.weights) // window.up
        return _BAND + window.steps(self.rows) * (_STEP + _VALUE * values) + products
