"""Which block computes what.

Work is counted in iterations: one stage's k of one tile. The first blocks take a whole tile each.
The tiles that would leave the last wave part empty, the tail, are shared out instead: each further
block takes `share` consecutive iterations, and leaves partial sums for a second kernel to add up.

    tail tiles   |      0      |      1      |      2      |
    blocks       |   0   |   1   |   2   |   3   |   4   |5|
    slots        |   0   |  1  |2|   3   |  4  |5|   6   |7|      slot = block + tile
"""

from generator.expand import (
    Argument,
    Expr,
    Knob,
    Value,
    Workspace,
    ceil_div,
    ceil_log2,
    define,
    gemm,
    i32,
    maximum,
    ptr,
    round_up,
    select,
    u32,
    u64,
)

from .tile import WORD, Tile

# The values of the knob `split`.
NO_SPLIT = 0
EQUAL_PARTS = 1  # A block stays within one tile, which may leave some SMs idle.
STREAM = 2  # Every block gets as much, and most start two tiles.


def divisor(name: str, value: Value) -> dict[str, Argument]:
    """What divide() of uniform.sass.j2 takes. It is exact for dividends under 2^31."""
    shift = 31 + ceil_log2(value)
    return {
        f"{name}_inverse": u64((1 << shift) // value + 1 + (shift << 32)),
        f"{name}_negated": i32(0 - value if isinstance(value, Expr) else -int(value)),
    }


class Partition:
    def __init__(self, tile: Tile) -> None:
        self.split = Knob("split", (NO_SPLIT, EQUAL_PARTS, STREAM))
        self.fill = Knob("fill", range(tile.resident, 0, -1))  # The tail's blocks for each SM.

        self.tiles_n = define("tiles_n", ceil_div(gemm.n, tile.n))
        self.matrix_tiles = define("matrix_tiles", ceil_div(gemm.m, tile.m) * self.tiles_n)
        self.tiles = define("tiles", self.matrix_tiles * select(gemm.sum_batch, 1, gemm.batch))
        self.k_tiles = define("k_tiles", maximum(1, ceil_div(gemm.k, tile.k)))
        self.iterations = define("iterations", self.k_tiles * select(gemm.sum_batch, gemm.batch, 1))

        wave = gemm.sm_count * self.fill
        self.tail = define("tail", select(self.split == NO_SPLIT, 0, self.tiles % wave))
        self.whole = define("whole", self.tiles - self.tail)
        self.streams = self.split == STREAM
        equal = ceil_div(self.iterations, wave // self.tail)
        even = ceil_div(self.tail * self.iterations, wave)
        self.share = define("share", maximum(1, select(self.streams, even, equal)))
        # The iterations between the starts of two tail tiles.
        self.span = define(
            "span", select(self.streams, self.iterations, round_up(self.iterations, self.share))
        )
        self.tail_blocks = define("tail_blocks", ceil_div(self.tail * self.span, self.share))
        self.partials = Workspace(
            "partials", (self.tail_blocks + self.tail) * (tile.m * tile.n * WORD)
        )
        self.blocks = define("blocks", self.whole + self.tail_blocks)

        # A dependent launch takes any room that it finds, so with few blocks some SMs may get two
        # and others none. Asking for more shared memory spreads them out, but delays their start.
        can_spread = tile.resident > 1 and tile.chip.has("dependent_launch")
        self.spread = Knob("spread", (0, 1) if can_spread else (0,))
        blocks_per_sm = ceil_div(self.blocks, gemm.sm_count)
        crowding_out = select(self.spread, tile.chip.shared_bytes_per_sm // (blocks_per_sm + 1), 0)
        self.shared_bytes = maximum(tile.shared_bytes, crowding_out)

        self.requires = [
            (
                (self.spread == 0) | (blocks_per_sm < tile.resident),
                "the blocks fill every SM as they are",
            ),
            (
                (self.tiles < 2**30) & (self.iterations * (self.tail + 1) < 2**30),
                "the tiles, and the iterations that blocks share, must number under 2^30",
            ),
            (
                select(
                    self.split == NO_SPLIT,
                    self.fill == tile.resident,
                    (self.tail > 0) & (self.share < self.iterations),
                ),
                "these knobs leave nothing to split",
            ),
            (
                (self.split == NO_SPLIT) | ~gemm.batch_invariant,
                "splitting k makes the order of a sum depend on m",
            ),
        ]

    def arguments(self) -> dict[str, Argument]:
        """What both kernels need to find a tile and its partial sums."""
        return {
            "partials": ptr(self.partials),
            "m": u32(gemm.m),
            "n": u32(gemm.n),
            "whole_tiles": u32(self.whole),
            "iterations": u32(self.iterations),
            **divisor("matrix_tiles", self.matrix_tiles),
            **divisor("tiles_n", self.tiles_n),
        }
