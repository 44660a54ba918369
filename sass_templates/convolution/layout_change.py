"""Steps that move a tensor into a dense array for TMA, and sums from one into the result."""

from collections.abc import Mapping
from dataclasses import dataclass

from generator.expand import (
    Argument,
    Expr,
    Kernel,
    Step,
    Value,
    Workspace,
    ceil_div,
    ceil_log2,
    conv,
    define,
    i64,
    maximum,
    minimum,
    ptr,
    select,
    size_of,
    u32,
)

from ..common.portable import CODES
from .axes import Axis, Digit, Number, Tensor
from .epilogue import epilogue_arguments
from .work import Work

THREADS = 256
TURNS = 4
# Estimates.
LAUNCH_NS = 2000
BYTES_PER_NS = 2200


@dataclass(frozen=True, eq=False, kw_only=True)
class LayoutChange:
    """A tensor and a dense array, as one matrix. The array is contiguous along the columns."""

    # Part of the kernel's name. It stands for the digits' structure, which is compiled in.
    form: str
    tensor: Tensor
    rows: list[Digit]
    columns: list[Digit]
    origin: tuple[Number, ...] = (0, 0, 0)
    # Whether the tensor's neighbours are those of a column, rather than those of a row.
    runs_along_rows: Value = 0

    def pack(self, packed: Workspace, size: int, when: Value = 1, is_timed: Value = 1) -> Work:
        """Each row must be a multiple of 16 bytes, or be the only one."""
        kernel = f"conv_pack_{self.form}_b{8 * size}", "convolution/pack.ptx.j2"
        work = self._work(packed, kernel, 16 // size, {}, {"packed": ptr(packed)}, when)
        cost = select(is_timed, _cost_ns(when, 2 * packed.size), 0)
        return Work(work.steps, work.requires, {"layout": cost})

    def finish(self, sums: Workspace, when: Value, are_neighbours: Value = 0) -> Work:
        """Each four columns must be adjacent in `sums`; `are_neighbours` says so of the result."""
        return self._finish(sums, when, {"are_neighbours": u32(are_neighbours)})

    def finish_parts(self, sums: Workspace, parts: Value, stride: Value) -> Work:
        return self._finish(sums, 1, {"parts": u32(parts), "part_stride": i64(stride)})

    def _finish(self, sums: Workspace, when: Value, own: dict[str, Argument]) -> Work:
        kernel = f"conv_finish_{self.form}", "convolution/finish.ptx.j2"
        arguments = {"sums": ptr(sums), **own, **epilogue_arguments()}
        work = self._work(sums, kernel, 4, {"has_parts": "parts" in own}, arguments, when)
        elements = Axis("", self.rows + self.columns).count
        written = elements * size_of(conv.type_result)
        return Work(work.steps, work.requires, {"layout": _cost_ns(when, sums.size + written)})

    def _work(
        self,
        array: Workspace,
        kernel: tuple[str, str],
        vector: int,
        context: Mapping[str, object],
        arguments: Mapping[str, Argument],
        when: Value,
    ) -> Work:
        rows, columns = Axis("row", self.rows), Axis("column", self.columns)
        turn_vectors = ceil_div(columns.count, TURNS * vector)
        # Two threads across still fill whole sectors of the array.
        most = select(self.runs_along_rows, 1, (THREADS // (TURNS * vector)).bit_length() - 1)
        across = define(f"{array.name}_across", minimum(ceil_log2(turn_vectors), most))
        column_tiles = ceil_div(turn_vectors, 1 << across)
        blocks = define(
            f"{array.name}_blocks", ceil_div(rows.count, THREADS >> across) * column_tiles
        )
        shared = {"threads": THREADS, "turns": TURNS, "vector": vector, "codes": CODES}
        axes = {"rows": rows.operands(), "columns": columns.operands()}
        step = Step(
            kernel=Kernel(*kernel, "sm_90a", {**shared, **axes, **context}),
            when=when,
            grid=[blocks],
            block=[THREADS],
            dependent=1,
            arguments={
                **arguments,
                **self.tensor.arguments(self.origin),
                **rows.arguments(),
                **columns.arguments(),
                "across": u32(across),
                "column_tiles": u32(column_tiles),
            },
        )
        fits = select(when, maximum(rows.count, columns.count, blocks) < 2**31, 1)
        return Work([step], [(fits, "a change of layout takes under 2^31 rows and columns")])


def _cost_ns(when: Value, moved: Expr) -> Expr:
    return select(when, LAUNCH_NS + moved // BYTES_PER_NS, 0)
