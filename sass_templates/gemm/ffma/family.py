"""The family gemm_ffma. Convolution shares its kernel, which is in products/ffma."""

from dataclasses import dataclass

from ...products.ffma.product import FfmaProduct


@dataclass(frozen=True)
class GemmFfma(FfmaProduct):
    """Its fields are those of its base."""
