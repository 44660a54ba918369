"""The family gemm_wgmma_split. Convolution shares its kernel, which is in products/wgmma_split."""

from dataclasses import dataclass

from ...products.wgmma_split.product import SplitProduct


@dataclass(frozen=True)
class GemmWgmmaSplit(SplitProduct):
    """Its fields are those of its base."""
