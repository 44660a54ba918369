"""A and B as the caller stores them."""

from dataclasses import dataclass

from generator.expand import Expr, gemm


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    pointer: Expr
    extent: Expr  # m or n.
    leading: Expr
    stride: Expr
    alignment: Expr
    is_mn_major: Expr


A = Source("a", gemm.a, gemm.m, gemm.lda, gemm.stride_a, gemm.align_a, gemm.transpose_a)
B = Source("b", gemm.b, gemm.n, gemm.ldb, gemm.stride_b, gemm.align_b, ~gemm.transpose_b)
