"""Tensor-core products by mma.sync, of any size and alignment, on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Value, Variant, device, gemm, one_of, reject_unless, select

from ...common import portable
from ...common.custom import INTEGERS_ARE_NOT_CUSTOM, Customisable
from ...products.mma.tiling import KINDS, Kind, Tiling
from ..shared.cost import LATER_LAUNCH_NS, product_cost
from ..shared.launch import CHUNK_BYTES, Launch
from .repack import REPACK, Source, repack_step

_LAYOUTS = ("tn", "tt", "nn", "nt")  # In the order of gemm.cu's numbers.


@dataclass(frozen=True)
class GemmPortableMma(Customisable):
    type: Literal[
        "f16", "bf16", "tf32", "f32_split", "i8", "e4m3", "e5m2", "e4m3_e5m2", "e5m2_e4m3"
    ]
    layout: Literal["any", "nn", "nt", "tn", "tt"] = "any"
    tile: tuple[int, int, int] = (128, 128, 32)
    stages: int = 3
    warps: tuple[int, int, int] = (2, 2, 1)  # Along m, n and k.

    def __post_init__(self) -> None:
        tiling = self.tiling
        reject_unless(self.type != "i8" or not self.is_custom, INTEGERS_ARE_NOT_CUSTOM)
        reject_unless(
            tiling.kind.size > 1 or self.layout in ("any", "nt"),
            "8-bit types have only the layout nt, whose kernel takes the others too",
        )
        reject_unless(
            tiling.kind.size < 4 or min(self.tile[:2]) >= 32 or self.layout == "nt",
            "a side of 16 takes f32 elements only in the layout nt",
        )

    @property
    def kind(self) -> Kind:
        return KINDS[self.type]

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.kind, self.tile, self.warps, self.stages)

    @property
    def name(self) -> str:
        tile, warps = ("x".join(map(str, numbers)) for numbers in (self.tile, self.warps))
        layout = "" if self.layout == "any" else f"_{self.layout}"
        is_usual = layout and self.warps == (2, 2, 1)
        details = "" if is_usual else f"_{warps}_s{self.stages}"
        return f"gemm_portable_mma_{self.type}{layout}_{tile}{details}"

    def variant(self) -> Variant:
        tiling, size = self.tiling, self.kind.size
        launch = Launch(
            self,
            self.tile,
            tiling.threads,
            registers=255 if tiling.sums > 16 else 168,
            shared_bytes=tiling.shared_bytes,
            layers=self.warps[2],
            value="int" if self.type == "i8" else "float",
        )
        layouts = ["nt"] if size == 1 else _LAYOUTS if self.layout == "any" else [self.layout]
        macros = {
            "TILING": tiling.cuda,
            "LAYOUTS": ", ".join(str(_LAYOUTS.index(layout)) for layout in layouts),
            "BLOCKS": launch.most_blocks,
            "PATCH_HEIGHT": 4 if 32 < tiling.sums <= 128 and not self.is_custom else 2,
        }
        kernel = launch.kernel(self.name, "gemm/portable_mma/gemm.cu", self.kind.target, macros)
        a, b = Source(portable.A, gemm.m, size), Source(portable.B, gemm.n, size)
        is_aligned = a.is_chunked & b.is_chunked
        variant = Variant(
            name=self.name,
            tile=self.tile,
            supports=gemm.EXTENSIONS,
            requires=[
                *self._requires(),
                *launch.requires(),
                ((REPACK == 0) | ~is_aligned, "there is nothing to repack"),
            ],
            cost=self._cost(launch, a, b),
            steps=[
                repack_step(a, b),
                *launch.steps(kernel, a.arguments(launch), b.arguments(launch)),
            ],
        )
        return self.renamed(variant, variant.steps)

    def _requires(self) -> list[tuple[Value, str]]:
        kind = self.kind
        requires: list[tuple[Value, str]] = [
            (
                (gemm.type_a == kind.type_a) & (gemm.type_b == kind.type_b),
                f"A must be {kind.type_a} and B {kind.type_b}",
            ),
            (gemm.type_compute == kind.compute, f"the arithmetic must be {kind.compute}"),
        ]
        if kind.size > 1 and self.layout != "any":
            transposed_a, transposed_b = (letter == "t" for letter in self.layout)
            has_layout = (gemm.transpose_a == transposed_a) & (gemm.transpose_b == transposed_b)
            requires.append((has_layout, f"the layout must be {self.layout}"))
        has_floats = portable.outputs_are(*portable.WIDE_FLOATS)
        if kind.compute != "i32":
            return [*requires, (has_floats, "C, D and the bias must be f32, f16 or bf16")]
        is_unscaled = (gemm.scale_mode_a == "none") & (gemm.scale_mode_b == "none")
        return [
            *requires,
            (
                has_floats | portable.outputs_are("i32"),
                "C, D and the bias must all be i32, or each be f32, f16 or bf16",
            ),
            (
                has_floats | (is_unscaled & one_of(gemm.activation, "none", "relu")),
                "an i32 D takes no scales, and no activation but ReLU",
            ),
        ]

    def _cost(self, launch: Launch, a: Source, b: Source) -> dict[str, Value]:
        tile_m, tile_n, tile_k = self.tile
        volume, step_bytes = tile_m * tile_n * tile_k, (tile_m + tile_n) * self.tiling.k_bytes
        read_bytes = sum(volume * self.kind.size // side for side in self.tiling.warp_tile)
        multiplying = volume * self.kind.time * 43 // (100 * device.mma_per_cycle)
        is_copied_async = (a.is_chunked & b.is_chunked) | (REPACK == 1)
        # Each quad of a gathered step waits for memory.
        gathering = 700 * step_bytes // (4 * self.kind.size * launch.threads)
        cycles = (
            multiplying + read_bytes // 2000 + select(is_copied_async, step_bytes // 180, gathering)
        )
        copied = (a.chunks + b.chunks) * CHUNK_BYTES
        return {
            **product_cost(launch, self.kind.size, cycles, self.stages),
            "repack": REPACK * LATER_LAUNCH_NS + 3 * copied // device.bytes_per_ns,
        }
