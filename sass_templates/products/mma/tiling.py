"""The host's half of main_loop.cuh: the kinds of arithmetic, and a block's shape."""

from dataclasses import dataclass

from generator.expand import reject_unless

SLICE_BYTES = 32


@dataclass(frozen=True)
class Kind:
    cuda: str
    type_a: str
    type_b: str
    compute: str
    size: int  # Of an element.
    target: str = "sm_80"
    # The time of a multiply-add, in halves of a 16-bit one's.
    time: int = 2
    registers_per_sum: int = 1


def _fp8(type_a: str, type_b: str) -> Kind:
    return Kind(f"mma::Fp8<{type_a[1]}, {type_b[1]}>", type_a, type_b, "f32", 1, "sm_89")


KINDS = {
    "f16": Kind("mma::F16", "f16", "f16", "f32", 2),
    "bf16": Kind("mma::Bf16", "bf16", "bf16", "f32", 2),
    "tf32": Kind("mma::Tf32", "f32", "f32", "tf32", 4, time=4),
    "f32_split": Kind("mma::Split", "f32", "f32", "f32_split", 4, time=14, registers_per_sum=2),
    "i8": Kind("mma::Int8", "i8", "i8", "i32", 1, time=1),
    "e4m3": _fp8("e4m3", "e4m3"),
    "e5m2": _fp8("e5m2", "e5m2"),
    "e4m3_e5m2": _fp8("e4m3", "e5m2"),
    "e5m2_e4m3": _fp8("e5m2", "e4m3"),
}


@dataclass(frozen=True)
class Tiling:
    kind: Kind
    tile: tuple[int, int, int]
    warps: tuple[int, int, int]  # Along m, n and k.
    stages: int

    def __post_init__(self) -> None:
        reject_unless(set(self.warps) <= {1, 2, 4, 8}, "each count of warps must be 1, 2, 4 or 8")
        reject_unless(self.threads <= 512, "a block may have at most 16 warps")
        for side, warps in zip(self.tile[:2], self.warps, strict=False):
            reject_unless(
                side > 0 and side % (16 * warps) == 0 and (side in (16, 32) or side % 64 == 0),
                "the tile's m and n must each be 16, 32 or a multiple of 64, with 16 for each warp",
            )
        reject_unless(
            self.k_bytes in (64, 128, 256, 512) and self.k_bytes >= 2 * SLICE_BYTES * self.warps[2],
            "the tile's k must come to 64, 128, 256 or 512 bytes, with 64 for each warp",
        )
        reject_unless(self.stages >= 2, "there must be at least 2 stages")
        reject_unless(self.sums <= 192, f"a thread would hold {self.sums} sums, of at most 192")

    @property
    def cuda(self) -> str:
        numbers = ", ".join(map(str, (*self.tile, *self.warps, self.stages)))
        return f"mma::Tiling<{self.kind.cuda}, {numbers}>"

    @property
    def threads(self) -> int:
        return 32 * self.warps[0] * self.warps[1] * self.warps[2]

    @property
    def k_bytes(self) -> int:
        return self.tile[2] * self.kind.size

    @property
    def warp_tile(self) -> tuple[int, int]:
        return self.tile[0] // self.warps[0], self.tile[1] // self.warps[1]

    @property
    def sums(self) -> int:
        """The registers that hold a thread's."""
        return self.warp_tile[0] * self.warp_tile[1] // 32 * self.kind.registers_per_sum

    @property
    def ring_bytes(self) -> int:
        return self.stages * (self.tile[0] + self.tile[1]) * self.k_bytes

    @property
    def shared_bytes(self) -> int:
        """The ring's, or those of the least band of common/bands.cuh."""
        return max(self.ring_bytes, 4 * self.warps[2] * 16 * self.warps[0] * (self.tile[1] + 8))
