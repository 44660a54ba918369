"""The family gemm_wgmma. Convolution shares its kernel, which is in products/wgmma."""

from dataclasses import dataclass, replace

from generator.expand import Expr, Knob, Variant, define, reject_unless, select
from generator.expand.expression import expression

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
        if not self.fours:
            return variant
        # The GPCs' sizes are not multiples of four.
        cost = {**variant.cost, "idle_sms": expression(variant.cost["main_loop"]) // 16}
        return replace(variant, name=f"{variant.name}_fours", cost=cost, only_if_tuned=True)
