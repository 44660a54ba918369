"""The kernels: those of the two wgmma GEMM families, with a convolution's loads."""

from dataclasses import dataclass, replace

from generator.expand import Argument, Expr, Kernel, Value, select, u32
from generator.expand.expression import expression

from ..gemm_wgmma.family import GemmWgmma
from ..gemm_wgmma_split.family import GemmWgmmaSplit
from ..hopper.tiling import K_MAJOR, Form, Tiling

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
    load_template = "conv_wgmma/load_windows.ptx.j2"
    warpgroup_bytes = "%warpgroup_bytes"

    @property
    def forms(self) -> list[Form]:
        return [replace(form, a=SpanLayout()) for form in super().forms if form.a is K_MAJOR]

    def kernel(self, family: str) -> Kernel:
        return _renamed(super().kernel(family), "windows")


@dataclass(frozen=True)
class PersistentWindows(_Windows, GemmWgmma):
    loaders = 4


@dataclass(frozen=True)
class SplitWindows(_Windows, GemmWgmmaSplit):
    stores_ragged_rows = False  # Few layers have them.


@dataclass(frozen=True)
class SplitPixels(GemmWgmmaSplit):
    load_template = "conv_wgmma/load_pixels.ptx.j2"
    loaders = 4
    stores_ragged_rows = False

    @property
    def blocks_per_sm(self) -> int:
        return super().blocks_per_sm if self.tile_m == 64 else 1

    @property
    def forms(self) -> list[Form]:
        return [replace(super().forms[-1], b=SpanLayout())]

    def kernel(self, family: str) -> Kernel:
        return _renamed(super().kernel(family), "pixels")


def _renamed(kernel: Kernel, loads: str) -> Kernel:
    return replace(kernel, name=kernel.name.replace("gemm", f"conv_{loads}", 1))
