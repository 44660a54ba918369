"""The host's half of tile_order.cuh."""

from dataclasses import dataclass
from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    Knob,
    Value,
    ceil_div,
    define,
    device,
    maximum,
    minimum,
    select,
    u32,
    u64,
)
from generator.expand.expression import expression

from .divisor import divisor

WHOLE, SPLIT_K, STREAM_K = 0, 1, 2
_GRID_COLUMNS = 2**30


def tile_order(rows: Value, columns: Value, stripe: Value) -> Arguments:
    """The members of a kit::TileOrder. All three count tiles, of which a matrix has under 2^31."""
    return {
        "in_matrix": divisor(expression(rows) * columns, bits=64),
        "rows": u32(rows),
        "columns": u32(columns),
        "stripe": u32(minimum(stripe, rows)),
    }


@dataclass(frozen=True, eq=False)
class Partition:
    """Deals tiles to blocks. The knob `split` says how the tiles of the last wave are shared."""

    tiles: Expr
    steps: Expr  # Of each tile.
    blocks_per_sm: Value  # In a wave.
    least_share: int = 4  # Fewer steps would not fill the pipeline.

    @cached_property
    def split(self) -> Expr:
        return Knob("split", [WHOLE, SPLIT_K, STREAM_K])

    @cached_property
    def wave(self) -> Expr:
        return define("wave", device.sm_count * self.blocks_per_sm)

    @cached_property
    def shared_tiles(self) -> Expr:
        return define("shared_tiles", select(self.split == WHOLE, 0, self.tiles % self.wave))

    @cached_property
    def whole(self) -> Expr:
        return self.tiles - self.shared_tiles

    @cached_property
    def share(self) -> Expr:
        equal_part = ceil_div(self.steps, self.wave // self.shared_tiles)
        even_deal = ceil_div(self.steps * self.shared_tiles, self.wave)
        share = select(self.split == SPLIT_K, equal_part, even_deal)
        return define("share", maximum(share, self.least_share))

    @cached_property
    def pitch(self) -> Expr:
        padded = ceil_div(self.steps, self.share) * self.share
        return define("pitch", select(self.split == SPLIT_K, padded, self.steps))

    @cached_property
    def takers(self) -> Expr:
        """The blocks that take a share."""
        return define("takers", ceil_div(self.shared_tiles * self.pitch, self.share))

    @property
    def slots(self) -> Expr:
        """The tiles of sums that the workspace has room for."""
        return self.takers + self.shared_tiles

    @property
    def pieces(self) -> Expr:
        """About how many of those are written."""
        return select(self.split == SPLIT_K, self.takers, self.slots)

    def requires(self) -> list[tuple[Value, str]]:
        is_cut = (self.shared_tiles > 0) & (self.share < self.steps)
        is_countable = (self.shared_tiles + 1) * self.pitch < 2**31
        return [
            (self.steps < 2**31, "a sum must have under 2^31 steps"),
            ((self.split == WHOLE) | (is_cut & is_countable), "there is nothing to split"),
        ]

    def grid(self) -> list[Value]:
        blocks = self.whole + self.takers
        rows = ceil_div(blocks, _GRID_COLUMNS)
        return [ceil_div(blocks, rows), rows]

    def arguments(self) -> Arguments:
        """The members of a kit::Partition."""
        return {
            "whole": u64(self.whole),
            "shared_tiles": u32(self.shared_tiles),
            "steps": u32(self.steps),
            "pitch": u32(maximum(self.pitch, 1)),
            "share": u32(self.share),
        }
