"""The family gemm_wgmma. Convolution shares its kernel, which is in products/wgmma."""

from dataclasses import dataclass

from ...products.wgmma.product import PersistentProduct


@dataclass(frozen=True)
class GemmWgmma(PersistentProduct):
    """Its fields are those of its base."""
