"""The smallest useful family: a thread for each element of a plain fp32 product."""

from dataclasses import dataclass

from generator.expand import (
    Family,
    Kernel,
    Step,
    Variant,
    all_of,
    ceil_div,
    define,
    f32,
    gemm,
    maximum,
    ptr,
    reject_unless,
    u32,
)


@dataclass(frozen=True)
class GemmNaive(Family):
    side: int = 16  # A block is side by side threads.

    def __post_init__(self) -> None:
        reject_unless(1 <= self.side <= 32, "a block has 1 to 1024 threads")

    def variant(self) -> Variant:
        name = f"gemm_naive_{self.side}"
        across = define("blocks_across", ceil_div(gemm.n, self.side))
        down = define("blocks_down", ceil_div(gemm.m, self.side))
        step = Step(
            kernel=Kernel(name, "gemm_naive/gemm.ptx.j2", "sm_80", {"side": self.side}),
            grid=[across, down],
            block=[self.side, self.side],
            arguments={
                "a": ptr(gemm.a),
                "b": ptr(gemm.b),
                "c": ptr(gemm.c),
                "d": ptr(gemm.d),
                "alpha_pointer": ptr(gemm.alpha_pointer),
                "beta_pointer": ptr(gemm.beta_pointer),
                "m": u32(gemm.m),
                "n": u32(gemm.n),
                "k": u32(gemm.k),
                "alpha": f32(gemm.alpha),
                "beta": f32(gemm.beta),
            },
        )
        types = (gemm.type_a, gemm.type_b, gemm.type_c, gemm.type_d, gemm.type_compute)
        extras = (gemm.bias_axis, gemm.activation, gemm.scale_mode_a, gemm.scale_mode_b)
        is_dense = all_of(
            gemm.lda == gemm.k, gemm.ldb == gemm.n, gemm.ldc == gemm.n, gemm.ldd == gemm.n
        )
        return Variant(
            name=name,
            tile=(self.side, self.side, 1),
            # The runtime assumes nothing: whatever the kernel cannot do must be ruled out here.
            requires=[
                (all_of(*(kind == "f32" for kind in types)), "every type must be f32"),
                (all_of(*(extra == "none" for extra in extras)), "it has no fused epilogue"),
                (~gemm.transpose_a & ~gemm.transpose_b & is_dense, "it takes dense nn matrices"),
                (gemm.batch == 1, "it takes no batch"),
                (maximum(gemm.m, gemm.n, gemm.k) < 2**16, "m, n and k must be below 65536"),
            ],
            cost={"launch": 2000, "sum": ceil_div(across * down, gemm.sm_count) * gemm.k * 40},
            steps=[step],
        )
