"""The kernels: those of the two wgmma GEMM families, with a convolution's loads."""

from dataclasses import dataclass, replace

from generator.expand import Argument, Expr, Kernel, Value, select, u32
from generator.expand.expression import expression

from ...products.hopper.elements import Element
from ...products.hopper.tiling import (
    K_MAJOR,
    MAX_SHARED_BYTES,
    STAGE_DEPTH_BYTES,
    Tiling,
    WgmmaForm,
)
from ...products.wgmma.product import PersistentProduct
from ...products.wgmma_split.product import HALF_SHARED_BYTES, SplitProduct

SLICES = 4  # The wgmma of a step.


class SpanLayout:
    """The descriptor of a gathered operand, which depends on the span and so is an argument."""

    high_word = "%high_word"

    def low_word(self, slice_index: int) -> str:
        return f"%low_word{slice_index}"

    @staticmethod
    def arguments(span_bytes: Expr, box_bytes: Value, starts: list[Expr]) -> dict[str, Argument]:
        """`starts` are those of the slices, in bytes. The words are as in SharedLayout."""
        swizzle = select(span_bytes == 128, 1, select(span_bytes == 64, 2, 3))
        leading = expression(box_bytes) // 16 << 16
        return {
            "high_word": u32((swizzle << 30) + span_bytes // 2),
            **{f"low_word{i}": u32(leading + start // 16) for i, start in enumerate(starts)},
        }


@dataclass(frozen=True)
class _Windows(Tiling):
    load_template = "conv/hopper/load_windows.ptx.j2"
    redo_template = "conv/hopper/redo.ptx.j2"
    sums_over_pixels = False
    warpgroup_bytes = "%warpgroup_bytes"

    @property
    def forms(self) -> list[WgmmaForm]:
        return [replace(form, a=SpanLayout()) for form in super().forms if form.a is K_MAJOR]

    def kernel(self, family: str) -> Kernel:
        return _renamed(super().kernel(family), "windows")


@dataclass(frozen=True)
class PersistentWindows(_Windows, PersistentProduct):
    @property
    def loaders(self) -> int:  # type: ignore[override]
        return _loaders(self, 4, [self.stages])


@dataclass(frozen=True)
class SplitWindows(_Windows, SplitProduct):
    stores_ragged_rows = False  # Few layers have them.

    @property
    def loaders(self) -> int:
        return _loaders(self, super().loaders, _split_stages(self))


@dataclass(frozen=True)
class SplitPixels(SplitProduct):
    load_template = "conv/hopper/load_pixels.ptx.j2"
    redo_template = "conv/hopper/redo.ptx.j2"
    sums_over_pixels = True
    stores_ragged_rows = False

    @property
    def element(self) -> Element:
        """f32_split's planes are packed beforehand, so wgmma transposes them like any bf16."""
        return replace(super().element, input_size=super().element.size)

    @property
    def loaders(self) -> int:
        return _loaders(self, 4, _split_stages(self))

    @property
    def blocks_per_sm(self) -> int:
        return super().blocks_per_sm if self.tile_m == 64 else 1

    @property
    def forms(self) -> list[WgmmaForm]:
        return [replace(super().forms[-1], b=SpanLayout())]

    def kernel(self, family: str) -> Kernel:
        return _renamed(super().kernel(family), "pixels")


def _split_stages(tiling: SplitProduct) -> list[int]:
    budgets = (MAX_SHARED_BYTES, HALF_SHARED_BYTES)[: tiling.blocks_per_sm]
    stage_bytes = STAGE_DEPTH_BYTES * (tiling.tile_m + tiling.tile_n)
    return [(budget - tiling.barrier_bytes) // stage_bytes for budget in budgets]


def _loaders(tiling: Tiling, wanted: int, stages: list[int]) -> int:
    """Planes cannot share a ring of one stage more than there are loaders."""
    counts = range(wanted, 0, -1)
    return next(count for count in counts if tiling.element.planes == 1 or count + 1 not in stages)


def _renamed(kernel: Kernel, loads: str) -> Kernel:
    return replace(kernel, name=kernel.name.replace("gemm", f"conv_{loads}", 1))
