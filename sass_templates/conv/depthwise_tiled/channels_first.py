"""The launches of slide_first.cu and correlate_first.cu."""

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    ceil_div,
    conv,
    define,
    i32,
    i64,
    maximum,
    minimum,
    round_up,
    u32,
)

from ...common.divisor import divisor
from ..shared.axes import Number
from ..shared.partial_sums import PartialSums
from ..shared.work import Work
from .code import Code
from .cost import cost_of, parts_of, resident_blocks
from .window import ELEMENT_BYTES, RUN, THREADS, Window

# A warp's instructions beside its multiply-adds: to start a tile, for a step, for a value that a
# step reads or writes, and for a thread's 16 bytes of a copy.
_TILE, _STEP, _VALUE, _PACKET = 300, 20, 5, 10


class ChannelsFirst:
    def __init__(self, window: Window) -> None:
        self.window, self.code = window, Code(window, "first")
        h, w = window.axes
        if window.is_line:
            # With an odd number, the lanes read from different banks.
            self.rows: Expr = Knob("rows", [35, 21, 49, 7])
        else:
            even_share = ceil_div(h.covered, ceil_div(h.covered, Knob("rows", [14, 7, 4, 2])))
            self.rows = define("rows_of_band", round_up(even_share, window.up))
        self.strips = define("strips", ceil_div(w.covered, window.width))
        room, bands = THREADS // self.strips, define("all_bands", ceil_div(h.covered, self.rows))
        self.slices = define("slices", ceil_div(bands, room))
        self.bands = define("bands", ceil_div(bands, self.slices))
        whole_groups = minimum(room // bands, conv.c) // window.group * window.group
        self.planes = define("planes", maximum(whole_groups, 1))
        self.channel_blocks = define("channel_blocks", ceil_div(conv.c, self.planes))
        self.tiles = conv.n * self.slices

        rows = self.bands * self.rows
        self.sources = self._run("sources", h.sources, w.sources, window.reach(rows))
        self.results = self._run("results", h.results, w.results, rows)

    def work(self) -> Work:
        is_correlation = self.window.computes == "filter_gradient"
        alignment = minimum(conv.align_input, conv.align_output_gradient)
        if not is_correlation:
            alignment = minimum(alignment, conv.align_result, conv.align_addend)
        work = self._correlate() if is_correlation else self._slide()
        requires = [
            (alignment >= 16, "the images must be aligned to 16 bytes"),
            (
                self.strips <= THREADS,
                f"a row must have at most {THREADS * self.window.width} results",
            ),
            (work.steps[0].shared_bytes <= conv.max_shared_bytes, "a tile must fit shared memory"),
            (self.tiles * self.channel_blocks < 2**30, "there must be under 2^30 tiles"),
            (self.planes >= self.window.group, "a block must have room for a whole group's planes"),
        ]
        return Work(requires=requires) + work

    def _slide(self) -> Work:
        window = self.window
        filters = round_up(4 * self.planes * window.weights, 128)
        filters_at = 4 * self.results if window.is_line else 0
        source_at = define("source_at", maximum(4 * self.results, filters_at + filters))
        shared_bytes = define("shared_bytes", source_at + ELEMENT_BYTES * self.sources)
        blocks = self.channel_blocks * self.tiles
        step = self.code.slide(
            blocks,
            shared_bytes,
            layer=self._layer(),
            source_at=u32(source_at),
            filters_at=u32(filters_at),
        )
        instructions = self._tile_instructions(shared_bytes) + 3 * filters // THREADS
        resident = resident_blocks(self.code, shared_bytes)
        return Work([step], cost=cost_of(window, blocks, resident, instructions, 2))

    def _correlate(self) -> Work:
        window = self.window
        gradient_at = ELEMENT_BYTES * self.sources
        tiles_bytes = define("tiles_bytes", gradient_at + ELEMENT_BYTES * self.results)
        sums_at: Number = tiles_bytes if window.is_line else 0
        pitch = (round_up(conv.s, RUN) if window.is_line else window.weights) // 2 * 2 + 1
        shared_bytes = define("shared_bytes", maximum(tiles_bytes, sums_at + 4 * THREADS * pitch))
        resident = resident_blocks(self.code, shared_bytes)
        parts, turns = parts_of(self.tiles, self.channel_blocks, resident)
        partial_sums, blocks = PartialSums(parts), self.channel_blocks * parts
        step = self.code.correlate(
            blocks,
            shared_bytes,
            partial_sums,
            layer=self._layer(),
            parts=u32(parts),
            tiles=u32(self.tiles),
            gradient_at=u32(gradient_at),
            sums_at=u32(sums_at),
            sums_pitch=i32(pitch),
        )
        moves = 0 if window.is_line else window.steps(self.rows) * (RUN * (window.depth - 1))
        adding = ceil_div(self.planes * window.weights, THREADS) * (
            60 + 4 * self.strips * self.bands
        )
        instructions = turns * (self._tile_instructions(tiles_bytes) + moves) + adding
        cost = cost_of(window, blocks, resident, instructions, turns)
        return Work([step, partial_sums.step()], cost={**cost, "reduce": partial_sums.cost_ns()})

    def _run(self, name: str, height: Number, width: Number, rows: Expr) -> Expr:
        """Room for the elements of a Run, with its lead."""
        elements = ((self.planes - 1) * height + minimum(rows, height)) * width
        return define(name, round_up(elements + 7, 64))

    def _layer(self) -> Arguments:
        h, w = self.window.axes
        return {
            **self.code.layer_arguments(),
            "taps": i32(self.window.weights),
            "rows": i32(self.rows),
            "planes": i32(self.planes),
            "strips": divisor(self.strips),
            "bands": divisor(self.bands),
            "slices": divisor(self.slices),
            "channel_blocks": divisor(self.channel_blocks),
            "packed_sources": i64(_packed_bytes(h.sources * w.sources)),
            "packed_results": i64(_packed_bytes(h.results * w.results)),
        }

    def _tile_instructions(self, copied_bytes: Expr) -> Expr:
        window = self.window
        copying = _TILE + _PACKET * copied_bytes // (16 * THREADS)
        if window.is_line:
            step = _STEP + _VALUE * 2 * RUN + RUN * RUN
            return copying + self.rows // RUN * (ceil_div(conv.s, RUN) * step + _VALUE * 2 * RUN)
        values = window.down * window.group * window.span + window.up * window.width
        products = self.rows * (RUN * window.weights) // window.up
        return copying + window.steps(self.rows) * (_STEP + _VALUE * values) + products


def _packed_bytes(pixels: Number) -> Expr:
    return conv.n * conv.c * pixels * ELEMENT_BYTES // 16 * 16
