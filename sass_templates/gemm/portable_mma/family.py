"""The family gemm_portable_mma. Convolution shares its kernel, which is in products/mma."""

from dataclasses import dataclass

from ...products.mma.product import MmaProduct


@dataclass(frozen=True)
class GemmPortableMma(MmaProduct):
    """Its fields are those of its base."""
