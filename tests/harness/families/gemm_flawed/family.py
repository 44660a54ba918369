"""A plain product for aligned rows, with a choice of the faults that verify must find."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Family,
    Kernel,
    Knob,
    Step,
    Variant,
    all_of,
    ceil_div,
    f32,
    gemm,
    ptr,
    select,
    u32,
)

SIDE = 8


@dataclass(frozen=True)
class GemmFlawed(Family):
    fault: Literal["none", "tail", "stray", "reads_c", "split", "wave", "picky"] = "none"
    revision: int = 0  # Changes the variant's hash, and nothing else.

    def variant(self) -> Variant:
        split = Knob("split", (1, 2, 4))
        across = ceil_div(gemm.n, SIDE)
        tiles = across * ceil_div(gemm.m, SIDE)
        drops_a_term = {"tail": gemm.k % SIDE == 1, "split": split == 4}.get(self.fault, False)
        has_long_last_wave = (tiles > gemm.sm_count) & (gemm.k > 4 * SIDE)
        step = Step(
            kernel=Kernel("gemm_flawed", "gemm_flawed/gemm.ptx.j2", "sm_80", {"side": SIDE}),
            grid=[tiles - has_long_last_wave if self.fault == "wave" else tiles],
            block=[SIDE, SIDE],
            arguments={
                **{name: ptr(getattr(gemm, name)) for name in ("a", "b", "c", "d")},
                **{name: ptr(getattr(gemm, name)) for name in ("alpha_pointer", "beta_pointer")},
                **{
                    name: u32(getattr(gemm, name))
                    for name in ("m", "n", "lda", "ldb", "ldc", "ldd")
                },
                "k": u32(select(drops_a_term, gemm.k - 1, gemm.k)),
                "across": u32(across),
                "stored_columns": u32(gemm.ldd if self.fault == "stray" else gemm.n),
                "always_reads_c": u32(int(self.fault == "reads_c")),
                "revision": u32(self.revision),
                "alpha": f32(gemm.alpha),
                "beta": f32(gemm.beta),
            },
        )
        types = (gemm.type_a, gemm.type_b, gemm.type_c, gemm.type_d, gemm.type_compute)
        extras = (gemm.bias_axis, gemm.activation, gemm.scale_mode_a, gemm.scale_mode_b)
        return Variant(
            name=f"flawed_{self.fault}",
            tile=(SIDE, SIDE, SIDE),
            requires=[
                (all_of(*(kind == "f32" for kind in types)), "every type must be f32"),
                (all_of(*(extra == "none" for extra in extras)), "it has no fused epilogue"),
                (~gemm.transpose_a & ~gemm.transpose_b & (gemm.batch == 1), "it takes one nn"),
                (all_of(gemm.lda % 4 == 0, gemm.ldb % 4 == 0), "rows must be aligned"),
                ((split == 1) | (gemm.k >= 64 * split), "k is too short to split"),
                (gemm.m == 77 if self.fault == "picky" else gemm.m > 0, "m must be 77"),
            ],
            cost={"launch": 1000 if self.fault == "none" else 2000, "split": split},
            steps=[step],
        )
