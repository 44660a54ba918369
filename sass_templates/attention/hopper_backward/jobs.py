"""The host's half of jobs.cuh."""

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Value,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    minimum,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Attention as op
from ..shared import problem

STRIP = 64  # The queries of a step.


def bundles(streams: Expr, tiles: Expr, most_streams: Value) -> Arguments:
    """Bundles that are as equal as can be."""
    size = ceil_div(streams, ceil_div(streams, most_streams))
    return {
        "whole_bundles": u32(streams // size),
        "bundle_tiles": divisor(size * tiles),
        "streams": divisor(size),
        "last_streams": divisor(maximum(streams % size, 1)),
    }


class Jobs:
    def __init__(self, keys: int) -> None:
        self.keys = keys
        self.query_tiles = define("query_tiles", ceil_div(op.q_len, STRIP))
        self.key_tiles = define("key_tiles", ceil_div(op.kv_len, keys))
        # Parts take whole heads where they can, since a mask leaves those equally long.
        self.wanted_parts = Knob("parts", [1, 2, 3, 4, 6, 8, 16, 32, 64])
        self.part_heads = define("part_heads", ceil_div(problem.group, self.wanted_parts))
        self.head_parts = define("head_parts", ceil_div(problem.group, self.part_heads))
        most_tile_parts = self.wanted_parts // self.head_parts
        self.part_tiles = define("part_tiles", ceil_div(self.query_tiles, most_tile_parts))
        self.tile_parts = define("tile_parts", ceil_div(self.query_tiles, self.part_tiles))
        self.parts = define("part_count", self.head_parts * self.tile_parts)
        self.streams = define("streams", op.batch * op.kv_heads * self.parts)
        self.count = define("jobs", self.streams * self.key_tiles)
        seen = ceil_div(minimum(op.q_len, op.highest - op.lowest + keys), STRIP)
        self.most_steps = define("most_steps", self.part_heads * minimum(self.part_tiles, seen))

    def order(self, bundle: Value) -> Arguments:
        return {
            "band": problem.band(),
            "count": u32(self.count),
            "bundles": bundles(self.streams, self.key_tiles, bundle),
            "head_parts": divisor(self.head_parts),
            "tile_parts": divisor(self.tile_parts),
            "kv_heads": divisor(op.kv_heads),
            "group": i32(problem.group),
            "part_heads": i32(self.part_heads),
            "part_tiles": i32(self.part_tiles),
        }

    def busiest_steps(self) -> Expr:
        """About how many steps the busiest block takes. A job's two ends count as one more."""
        longest = self.most_steps + 1
        level = ceil_div(self.count, device.sm_count) * longest
        head_steps = op.pairs // (STRIP * self.keys) + self.query_tiles
        total = op.batch * op.heads * head_steps + self.count
        sloped = maximum(longest, total // device.sm_count + longest // 8)
        return select(op.has_band, minimum(level, sloped), level)
