"""The family gemm_wgmma_split. Convolution shares its kernel, which is in products/wgmma_split."""

from dataclasses import dataclass, replace

from generator.expand import Expr, Knob, Variant, define, one_of, reject_unless, select

from ...products.wgmma_split.product import SplitProduct


@dataclass(frozen=True)
class GemmWgmmaSplit(SplitProduct):
    # Four tiles may also form a square, which shares both operands and so asks least of L2.
    squares: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        is_16_bit = self.type in ("f16", "bf16")
        reject_unless(not self.squares or is_16_bit, "squares are for f16 and bf16")

    def cluster_shape(self) -> tuple[Expr, Expr]:
        if not self.squares:
            return super().cluster_shape()
        pairing = Knob("pairing", [0, 1, 2, 3, 4, 5])
        return (
            define("cluster_m", select(one_of(pairing, 1, 5), 2, select(pairing == 3, 4, 1))),
            define("cluster_n", select(one_of(pairing, 2, 5), 2, select(pairing == 4, 4, 1))),
        )

    def variant(self) -> Variant:
        variant = super().variant()
        return replace(variant, name=f"{variant.name}_squares") if self.squares else variant
