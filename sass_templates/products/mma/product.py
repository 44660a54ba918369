"""Tensor-core GEMM by mma.sync and cp.async, for any size and alignment on sm_80 and later."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    Value,
    Variant,
    all_of,
    ceil_div,
    define,
    gemm,
    maximum,
    one_of,
    reject_unless,
    select,
    u32,
)

from ...common import portable
from ...common.custom import INTEGERS_ARE_NOT_CUSTOM, Customisable
from .staging import CHUNK_BYTES, INPUTS, MMA_K_BYTES, THREADS, Inputs, Staged

_SHARED_BYTES_ON_EVERY_GPU = 99 * 1024

# One SM of an H100 on 4096-cubed products. Work is counted as rows * columns * bytes of k.
_WORK_PER_NANOSECOND = {64 * 64: 1400, 128 * 64: 1700, 128 * 128: 2400}
_FP8_SLOWDOWN = 1.6
_UNALIGNED_STEP_NANOSECONDS = 500
_STEP_LATENCY_NANOSECONDS = 250  # An estimate.


@dataclass(frozen=True)
class MmaProduct(Customisable):
    type: Literal["f16", "bf16", "tf32", "i8", "e4m3", "e5m2", "e4m3_e5m2", "e5m2_e4m3"]
    layout: Literal["nn", "nt", "tn", "tt"]
    tile: tuple[int, int, int]
    stages: int = 3

    def __post_init__(self) -> None:
        tile_m, tile_n, _ = self.tile
        reject_unless({tile_m, tile_n} <= {64, 128}, "the tile's m and n must each be 64 or 128")
        reject_unless(self.k_bytes in (64, 128), "the tile's k must come to 64 or 128 bytes")
        reject_unless(self.type != "i8" or not self.is_custom, INTEGERS_ARE_NOT_CUSTOM)
        reject_unless(self.stages >= 2, "there must be at least 2 stages")
        reject_unless(
            self.element.size > 1 or self.layout == "nt",
            "8-bit types have only the layout nt, whose kernel takes the others too",
        )
        reject_unless(
            self.shared_bytes <= _SHARED_BYTES_ON_EVERY_GPU,
            f"it needs {self.shared_bytes} bytes of shared memory, "
            f"but sm_86 has {_SHARED_BYTES_ON_EVERY_GPU}",
        )

    @property
    def element(self) -> Inputs:
        return INPUTS[self.type]

    @property
    def k_bytes(self) -> int:
        return self.tile[2] * self.element.size

    @property
    def a(self) -> Staged:
        return Staged("a", self.tile[0], self.tile[2], self.element.size, self.layout[0] == "n", 0)

    @property
    def b(self) -> Staged:
        is_k_major = self.layout[1] == "t"
        return Staged("b", self.tile[1], self.tile[2], self.element.size, is_k_major, self.a.end)

    @property
    def sums_pitch(self) -> int:
        """In words. The padding puts the four rows that half a warp parks in different banks."""
        return self.tile[1] + 8

    @property
    def shared_bytes(self) -> int:
        return max(self.stages * self.b.end, 4 * self.tile[0] * self.sums_pitch)

    def variant(self) -> Variant:
        name = f"gemm_portable_mma_{self.type}_{self.layout}_{'x'.join(map(str, self.tile))}"
        context = {
            "family": self, "threads": THREADS, "codes": portable.CODES,
            "chunk_bytes": CHUNK_BYTES, "mma_k_bytes": MMA_K_BYTES,
        }  # fmt: skip
        step = Step(
            kernel=Kernel(name, "products/mma/gemm.ptx.j2", self.element.target, context),
            grid=portable.grid(*self.tile[:2]),
            block=[THREADS],
            shared_bytes=self.shared_bytes,
            arguments={
                **portable.shape_arguments(),
                **self._arguments(portable.A),
                **self._arguments(portable.B),
                **portable.epilogue_arguments(),
            },
        )
        variant = Variant(
            name=name, tile=self.tile, requires=self._requires(), cost=self._cost(), steps=[step]
        )
        return self.customised(variant)

    def _is_chunked(self, operand: portable.Operand) -> Expr:
        """Whether cp.async can copy the operand: each chunk must be contiguous and aligned."""
        elements = CHUNK_BYTES // self.element.size
        is_aligned = all_of(
            operand.alignment >= CHUNK_BYTES,
            operand.leading % elements == 0,
            operand.batch_stride % elements == 0,
        )
        is_chunked = is_aligned & operand.is_k_major if self.element.size == 1 else is_aligned
        return define(f"{operand.name}_is_chunked", is_chunked)

    def _arguments(self, operand: portable.Operand) -> dict[str, Argument]:
        return {**operand.arguments(), f"{operand.name}_is_chunked": u32(self._is_chunked(operand))}

    def _requires(self) -> list[tuple[Value, str]]:
        element = self.element
        requires: list[tuple[Value, str]] = [
            (
                (gemm.type_a == element.type_a) & (gemm.type_b == element.type_b),
                f"A must be {element.type_a} and B {element.type_b}",
            ),
            (gemm.type_compute == element.compute, f"the arithmetic must be {element.compute}"),
        ]
        if element.size > 1:
            transposed_a, transposed_b = (letter == "t" for letter in self.layout)
            has_layout = (gemm.transpose_a == transposed_a) & (gemm.transpose_b == transposed_b)
            requires.append((has_layout, f"the layout must be {self.layout}"))
        has_floats = portable.outputs_are(*portable.WIDE_FLOATS)
        if element.compute != "i32":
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

    def _cost(self) -> dict[str, Value]:
        tile_m, tile_n, tile_k = self.tile
        waves = portable.waves(tile_m, tile_n)
        steps = portable.terms() * ceil_div(gemm.k, tile_k)
        step = tile_m * tile_n * self.k_bytes // _WORK_PER_NANOSECOND[tile_m * tile_n]
        if self.element.is_fp8:
            step = int(step * _FP8_SLOWDOWN)
        unaligned = sum(select(self._is_chunked(x), 0, 1) for x in (portable.A, portable.B))
        return {
            "launch": 4000,
            "main_loop": steps * maximum(waves * step, _STEP_LATENCY_NANOSECONDS),
            "unaligned": steps * ceil_div(waves, 2) * unaligned * _UNALIGNED_STEP_NANOSECONDS,
            "epilogue": waves * (tile_m * tile_n // 4),
        }
