"""fp32 GEMM on the FFMA pipes, in SASS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Expr,
    Kernel,
    Step,
    Value,
    Variant,
    all_of,
    gemm,
    i64,
    maximum,
    ptr,
    select,
    u32,
)

from ...common.custom import Customisable
from .cost import cost
from .epilogue import WIDE_OUTPUT, epilogue_arguments, in_quads, reduction_steps
from .partition import Partition, divisor
from .tile import PORTABLE_CHIPS, WORD, Tile
from .timetable import reads, timetable


@dataclass(frozen=True)
class FfmaProduct(Customisable):
    layout: Literal["nn", "nt", "tn", "tt"]
    tile: tuple[int, int, int]
    thread_tile: tuple[int, int] = (8, 8)
    slices: int = 1
    stages: int = 3
    # Copy 16 bytes at a time, which the operands' addresses must allow.
    aligned: bool = True
    # For sm_80, sm_86 and sm_89 too, and so within the shared memory that all of them have.
    portable: bool = False

    def variant(self) -> Variant:
        m, n, k = self.tile
        rows, columns = self.thread_tile
        tile = Tile(
            m=m,
            n=n,
            k=k,
            rows=rows,
            columns=columns,
            slices=self.slices,
            stages=self.stages,
            transpose_a=self.layout[0] == "t",
            transpose_b=self.layout[1] == "t",
            aligned=self.aligned,
            portable=self.portable,
        )
        name = f"gemm_ffma_f32_{self.layout}_{tile.description}"
        elements = (gemm.m + gemm.n) * gemm.k
        variant = product(name, "products/ffma/gemm.sass.j2", tile, timetable(tile), elements)
        return self.followed_by_custom_step(variant)


def product(
    name: str, template: str, tile: Tile, events: Sequence[object], operand_elements: Value
) -> Variant:
    """The variant around gemm.sass.j2, or a template that extends it, with this main loop."""
    context = {"tile": tile, "timetable": events, "first_reads": reads(tile, 0)}
    kernel = Kernel(name, template, tile.target, context)
    partition = Partition(tile)
    return Variant(
        name=name,
        tile=(tile.m, tile.n, tile.k),
        supports=[gemm.c_with_equal_rows],
        requires=[*_requirements(tile), *partition.requires],
        cost=cost(tile, partition, len(events), operand_elements),
        steps=[_product_step(kernel, tile, partition), *reduction_steps(tile, partition)],
        chips=lambda chip: chip in PORTABLE_CHIPS or not tile.portable,
        only_if_tuned=tile.portable,  # On Hopper too, whose own tiles the model was fitted to.
    )


def _requirements(tile: Tile) -> list[tuple[Expr, str]]:
    types = (gemm.type_a, gemm.type_b, gemm.type_c, gemm.type_d, gemm.type_bias)
    layout = "nt"[tile.transpose_a] + "nt"[tile.transpose_b]
    longest_line = 2**31 // WORD // max(tile.m, tile.n, tile.k)
    requirements = [
        (
            all_of(gemm.type_compute == "f32", *(each == "f32" for each in types)),
            "every type must be f32",
        ),
        (
            (gemm.transpose_a == tile.transpose_a) & (gemm.transpose_b == tile.transpose_b),
            f"the layout must be {layout}",
        ),
        (
            (gemm.scale_mode_a == "none") & (gemm.scale_mode_b == "none"),
            "it does not scale its operands",
        ),
        (maximum(gemm.m, gemm.n, gemm.k) < 2**30, "m, n and k must be under 2^30"),
        (
            maximum(gemm.lda, gemm.ldb, gemm.ldc, gemm.ldd) < longest_line,
            f"offsets in a tile have 32 bits: leading dimensions must be under {longest_line}",
        ),
    ]
    if tile.a.width > 1:
        run = gemm.m if tile.transpose_a else gemm.k
        fits = in_quads(gemm.align_a, gemm.lda, gemm.stride_a, run)
        requirements.append((fits, "each row of A must start and end on 16 bytes"))
    if tile.b.width > 1:
        fits = in_quads(gemm.align_b, gemm.ldb, gemm.stride_b, gemm.n)
        requirements.append((fits, "each row of B must start and end on 16 bytes"))
    if tile.slices > 1:
        requirements.append((~gemm.batch_invariant, "slices change the order of a sum"))
    return requirements


def _product_step(kernel: Kernel, tile: Tile, partition: Partition) -> Step:
    return Step(
        kernel=kernel,
        grid=[partition.blocks],
        block=[tile.threads],
        shared_bytes=partition.shared_bytes,
        dependent=1,
        arguments={
            "a": ptr(gemm.a),
            "b": ptr(gemm.b),
            "a_stride": i64(gemm.stride_a * WORD),
            "b_stride": i64(gemm.stride_b * WORD),
            "a_pitch": u32(gemm.lda * WORD),
            "b_pitch": u32(gemm.ldb * WORD),
            "k_padding": u32(partition.k_tiles * tile.k - gemm.k),
            "k_tiles": u32(partition.k_tiles),
            "share": u32(partition.share),
            "last_tile": u32(select(partition.streams, partition.tiles - 1, 0)),
            "wide_output": u32(WIDE_OUTPUT),
            **divisor("span", partition.span),
            **divisor("k_tiles", partition.k_tiles),
            **partition.arguments(),
            **epilogue_arguments(),
        },
    )
