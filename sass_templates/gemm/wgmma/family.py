"""The family gemm_wgmma. Convolution shares its kernel, which is in products/wgmma."""

from dataclasses import dataclass, replace

from generator.expand import Expr, Knob, Variant, define, reject_unless, select

from ...products.wgmma.product import PersistentProduct


@dataclass(frozen=True)
class GemmWgmma(PersistentProduct):
    # The same kernel in clusters of four, which read less from L2 but leave some SMs idle.
    fours: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(not self.fours or self.type in ("f16", "bf16"), "fours are for f16 and bf16")

    def cluster_shape(self) -> tuple[Expr, Expr]:
        if not self.fours:
            return super().cluster_shape()
        pairing = Knob("pairing", [3, 5])  # Four tiles along m, or two by two.
        return (
            define("cluster_m", select(pairing == 3, 4, 2)),
            define("cluster_n", select(pairing == 3, 1, 2)),
        )

    def variant(self) -> Variant:
        variant = super().variant()
        return replace(variant, name=f"{variant.name}_fours") if self.fours else variant
