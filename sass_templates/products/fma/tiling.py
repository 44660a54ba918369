"""The host's half of main_loop.cuh: a block's shape."""

from dataclasses import dataclass

from generator.expand import reject_unless


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, int, int]
    thread_tile: tuple[int, int]
    stages: int
    layers: int = 1

    def __post_init__(self) -> None:
        (tile_m, tile_n, tile_k), (rows, columns) = self.tile, self.thread_tile
        sides = {16, 32, 64, 128, 256}
        reject_unless({tile_m, tile_n} <= sides, "the tile's m and n must be from 16, 32, ..., 256")
        reject_unless(tile_k in (8, 16, 32), "the tile's k must be 8, 16 or 32")
        reject_unless(
            {rows, columns} <= {4, 8, 16} and self.sums <= 128,
            "a thread's rows and columns must each be 4, 8 or 16, and make at most 128 sums",
        )
        reject_unless(
            tile_m >= 4 * rows and tile_n >= 8 * columns, "the tile must hold 4 threads by 8"
        )
        reject_unless(self.layers in (1, 2, 4), "k must be shared by 1, 2 or 4 groups of warps")
        reject_unless(self.threads <= 512, "a block may have at most 16 warps")
        reject_unless(self.stages >= 2, "there must be at least 2 stages")

    @property
    def cuda(self) -> str:
        numbers = (*self.tile, *self.thread_tile, self.stages, self.layers)
        return f"simt::Tiling<{', '.join(map(str, numbers))}>"

    @property
    def sums(self) -> int:
        """A thread's."""
        return self.thread_tile[0] * self.thread_tile[1]

    @property
    def threads(self) -> int:
        return self.tile[0] * self.tile[1] // self.sums * self.layers

    @property
    def shared_bytes(self) -> int:
        """The ring's, or those of the least band of common/bands.cuh."""
        tile_m, tile_n, tile_k = self.tile
        band = self.layers * (4 * tile_m // self.thread_tile[0]) * (tile_n + 8)
        return 4 * max(self.stages * tile_k * (tile_m + tile_n + 8), band)
