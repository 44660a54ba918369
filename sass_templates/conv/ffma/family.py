"""fp32 convolution as an implicit GEMM on the FFMA pipes of sm_90a, in SASS."""

from dataclasses import dataclass, replace
from typing import Literal

from generator.expand import Expr, Family, Variant, conv, gemm

from ...common.nested_gemm import nested
from ...products.ffma.product import product
from ...products.ffma.tile import WORD
from ..shared.work import Work
from . import passes
from .tile import OFFSET_REGISTERS, GatheringTile, gathering, gathering_timetable, splitting

_PASSES = {
    "forward": passes.forward,
    "input_gradient": passes.input_gradient,
    "filter_gradient": passes.filter_gradient,
}


@dataclass(frozen=True)
class ConvFfma(Family):
    computes: Literal["forward", "input_gradient", "filter_gradient"]
    # The rest are as for gemm_ffma.
    tile: tuple[int, int, int]
    thread_tile: tuple[int, int] = (8, 8)
    slices: int = 1
    stages: int = 3
    # Gather 4 channels at a time, from a padded copy of a tensor that does not allow it.
    aligned: bool = True

    def variant(self) -> Variant:
        work = _PASSES[self.computes](self.aligned)
        unfolding, (m, n, k), (rows, columns) = work.unfolding, self.tile, self.thread_tile
        tile = GatheringTile(
            m=m,
            n=n,
            k=k,
            rows=rows,
            columns=columns,
            slices=self.slices,
            stages=self.stages,
            transpose_a=work.layout[0] == "t",
            transpose_b=work.layout[1] == "t",
            aligned=self.aligned,
        )
        name = f"conv_ffma_f32_{self.computes}_{tile.description}"
        plain_elements = (gemm.m if tile.transpose_a else gemm.n) * gemm.k
        elements = plain_elements + Expr("tensor_elements")
        inner = nested(
            product(name, "conv/ffma/conv.sass.j2", tile, gathering_timetable(tile), elements),
            transpose_a=tile.transpose_a,
            transpose_b=tile.transpose_b,
            tensor_elements=unfolding.size // WORD,
            **work.product,
        )
        main, *reductions = inner.steps
        context = {
            "gathering": gathering(tile),
            "splitting": splitting(),
            "offset_registers": OFFSET_REGISTERS,
        }
        main = replace(
            main,
            kernel=replace(main.kernel, context={**main.kernel.context, **context}),
            arguments={**main.arguments, **unfolding.arguments(moving_rows=tile.transpose_a)},
        )
        modes = [
            (conv.type == "f32", "the type must be f32"),
            (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
            (conv.groups == 1, "it takes no groups"),
        ]
        limits = [*unfolding.requires(), *inner.requires]
        whole = work.before + Work([main, *reductions], limits, inner.cost) + work.after
        return Variant(
            name=name,
            operation="conv",
            supports=[conv.asymmetric_padding],
            tile=(k, m, n) if tile.transpose_a else self.tile,
            requires=[*modes, *whole.requires],
            cost=whole.cost,
            steps=whole.steps,
        )
