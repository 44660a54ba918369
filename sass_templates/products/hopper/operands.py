"""How A and B reach TMA: in place if it can address them, else through a repacked copy."""

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    Value,
    Workspace,
    ceil_div,
    define,
    gemm,
    ptr,
    round_up,
    select,
    tensor_map,
    u32,
    u64,
)

from .elements import Element
from .sources import Source
from .tiling import STAGE_DEPTH_BYTES

REPACK_THREADS = 256
# When transposing, this many neighbouring threads take different rows, so that they read together.
TRANSPOSING_THREADS = 8


def repack_rows(element: Element) -> int:
    """A thread writes 16 bytes of each. The types that the copy may have to transpose take more."""
    return 2 if element.transposes else 4


def is_addressable(alignment: Expr, leading: Expr, stride: Expr, size: Value) -> Expr:
    """TMA needs the base and the strides to be multiples of 16 bytes, and strides below 2^40."""
    pitch, matrix = leading * size, stride * size
    is_aligned = (pitch % 16 == 0) & (matrix % 16 == 0) & (alignment >= 16)
    return is_aligned & (pitch < 2**40) & (matrix >= 0) & (matrix < 2**40)


class Operand:
    """An operand as the main kernel reads it."""

    def __init__(self, source: Source, element: Element, may_be_mn_major: bool) -> None:
        self.source, self.element = source, element
        name = source.name
        self.is_mn_major: Value = source.is_mn_major if may_be_mn_major else 0
        self.is_transposed: Value = 0 if may_be_mn_major else source.is_mn_major
        self.rows = define(f"rows_{name}", select(self.is_mn_major, gemm.k, source.extent))
        self.columns = define(f"columns_{name}", select(self.is_mn_major, source.extent, gemm.k))
        self.matrices = select(source.stride == 0, 1, gemm.batch)

        in_place = is_addressable(source.alignment, source.leading, source.stride, element.size)
        is_unusable = 1 if element.planes > 1 else ~in_place | self.is_transposed
        self.is_repacked = define(f"repack_{name}", (gemm.k > 0) & is_unusable)
        # Rows that start on a cache line load fastest, but short ones are not worth the padding.
        row_bytes = self.columns * element.size
        self.packed_pitch = define(
            f"packed_pitch_{name}", round_up(row_bytes, select(row_bytes > 64, 128, 16))
        )
        self.packed_bytes = define(
            f"packed_bytes_{name}",
            self.is_repacked * self.matrices * element.planes * self.rows * self.packed_pitch,
        )
        self.packed = Workspace(f"packed_{name}", self.packed_bytes)

        self.row_group = select(self.is_transposed, TRANSPOSING_THREADS, 1)
        row_threads = round_up(ceil_div(self.rows, repack_rows(element)), self.row_group)
        self.matrix_threads = row_threads * ceil_div(row_bytes, 16)
        self.matrix_blocks = ceil_div(self.matrix_threads, REPACK_THREADS)
        self.blocks = self.is_repacked * self.matrices * self.matrix_blocks

    def map_arguments(self, tile_rows: Value, span: int, sharers: Value) -> dict[str, Argument]:
        """Each of the `sharers` blocks that need the same tile loads a slice of it."""
        source, element = self.source, self.element
        tile_k = STAGE_DEPTH_BYTES // element.size
        pitch = select(self.is_repacked, self.packed_pitch, source.leading * element.size)
        layer = select(self.is_repacked, self.rows * pitch, source.stride * element.size)
        return {
            f"map_{source.name}": tensor_map(
                select(self.is_repacked, self.packed, source.pointer),
                element=element.map_type,
                extents=[self.columns, self.rows, self.matrices * element.planes],
                strides=[pitch, select(layer == 0, pitch, layer)],
                box=[
                    select(self.is_mn_major, span // element.size, tile_k),
                    select(self.is_mn_major, tile_k, tile_rows) // sharers,
                    1,
                ],
                swizzle=select(self.is_mn_major, span, STAGE_DEPTH_BYTES),
            ),
            f"{source.name}_layers": u32(select(source.stride == 0, 0, element.planes)),
        }

    def repack_arguments(self) -> dict[str, Argument]:
        source, size = self.source, self.element.input_size
        arguments = {
            "from": ptr(source.pointer),
            "to": ptr(self.packed),
            "matrix_step": u64(source.stride * size),
            "row_step": u64(select(self.is_transposed, 1, source.leading) * size),
            "column_step": u64(select(self.is_transposed, source.leading, 1) * size),
            "pitch": u64(self.packed_pitch),
            "rows": u32(self.rows),
            "columns": u32(self.columns),
            "row_group": u32(self.row_group),
            "matrix_blocks": u32(self.is_repacked * self.matrix_blocks),
        }
        return {f"{name}_{source.name}": argument for name, argument in arguments.items()}


def repack_step(a: Operand, b: Operand) -> Step:
    """One launch for both operands."""
    element = a.element
    context = {
        "input_size": element.input_size,
        "size": element.size,
        "planes": element.planes,
        "threads": REPACK_THREADS,
        "vectors": repack_rows(element),
    }
    name = "repack_split_f32" if element.planes > 1 else f"repack_b{8 * element.size}"
    return Step(
        kernel=Kernel(name, "products/hopper/repack.ptx.j2", "sm_90a", context),
        when=a.is_repacked | b.is_repacked,
        grid=[a.blocks + b.blocks],
        block=[REPACK_THREADS],
        dependent=1,
        arguments={**a.repack_arguments(), **b.repack_arguments(), "blocks_a": u32(a.blocks)},
    )
