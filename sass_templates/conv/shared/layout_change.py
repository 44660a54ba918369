"""Steps that move a tensor into a dense array, and sums from one into the result."""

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
    device,
    i64,
    maximum,
    minimum,
    ptr,
    select,
    size_of,
    u32,
)

from ...common.portable import CODES
from .axes import Axis, Digit, Number, Tensor
from .epilogue import epilogue_arguments
from .work import Work

THREADS = 256
TURNS = 4
# Fitted on an H100. The shares of a copy's rate are without and with `runs_along_rows`.
LAUNCH_NS = 2000
_PACKING_PERCENTS, _FINISHING_PERCENTS = (64, 85), (57, 67)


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
    # If so it runs on every chip. Otherwise it is for Hopper, and starts as a dependent launch.
    is_portable: bool = False

    def pack(
        self,
        packed: Workspace,
        size: int,
        when: Value = 1,
        *,
        plane: Number | None = None,
        has_vectors: Value | None = None,
        marks_zeros: bool = False,
    ) -> Work:
        """Each row must be a multiple of 16 bytes, or be the only one.

        With `plane`, f32 elements are split into planes that are so many elements apart.
        `has_vectors` says whether each eight of those lie together in the tensor, aligned.
        With `marks_zeros`, a kernel can tell the padding from the tensor's own zeros.
        """
        arguments = {"packed": ptr(packed)}
        if plane is not None:
            arguments["plane_bytes"] = i64(plane * size)
        if has_vectors is not None:
            arguments["has_vectors"] = u32(has_vectors)
        context = {"splits": plane is not None, "marks_zeros": marks_zeros}
        name = f"conv_pack_{self.form}_{f'b{8 * size}' if plane is None else 'planes'}"
        kernel = name, "conv/shared/pack.ptx.j2"
        work = self._work(packed, kernel, 16 // size, context, arguments, when)
        moved = 2 * packed.size if plane is None else packed.size * 10 // 6
        return Work(
            work.steps, work.requires, {"layout": self._cost_ns(when, moved, _PACKING_PERCENTS)}
        )

    def finish(self, sums: Workspace, when: Value, are_neighbours: Value = 0) -> Work:
        """Each four columns must be adjacent in `sums`; `are_neighbours` says so of the result."""
        return self._finish(sums, when, {"are_neighbours": u32(are_neighbours)})

    def finish_parts(self, sums: Workspace, parts: Value, stride: Value) -> Work:
        return self._finish(sums, 1, {"parts": u32(parts), "part_stride": i64(stride)})

    def _finish(self, sums: Workspace, when: Value, own: dict[str, Argument]) -> Work:
        kernel = f"conv_finish_{self.form}", "conv/shared/finish.ptx.j2"
        arguments = {"sums": ptr(sums), **own, **epilogue_arguments()}
        work = self._work(sums, kernel, 4, {"has_parts": "parts" in own}, arguments, when)
        elements = Axis("", self.rows + self.columns).count
        written = elements * size_of(conv.type_result)
        # With the channels last, a pixel that has no sums, as between the windows of a stride,
        # takes almost as long as any other.
        moved = maximum(sums.size, select(self.runs_along_rows, 0, 3 * elements)) + written
        cost = self._cost_ns(when, moved, _FINISHING_PERCENTS)
        return Work(work.steps, work.requires, {"layout": cost})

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
        # Splitting takes more registers for each element.
        turns = TURNS // 2 if context.get("splits") else TURNS
        turn_vectors = ceil_div(columns.count, turns * vector)
        # Two threads across still fill whole sectors of the array.
        most = select(self.runs_along_rows, 1, (THREADS // (turns * vector)).bit_length() - 1)
        across = define(f"{array.name}_across", minimum(ceil_log2(turn_vectors), most))
        column_tiles = ceil_div(turn_vectors, 1 << across)
        blocks = define(
            f"{array.name}_blocks", ceil_div(rows.count, THREADS >> across) * column_tiles
        )
        shared = {"threads": THREADS, "turns": turns, "vector": vector, "codes": CODES}
        axes = {"rows": rows.operands(), "columns": columns.operands()}
        name, template = kernel
        name, target = (f"{name}_portable", "sm_80") if self.is_portable else (name, "sm_90a")
        step = Step(
            kernel=Kernel(name, template, target, {**shared, **axes, **context}),
            when=when,
            grid=[blocks],
            block=[THREADS],
            dependent=int(not self.is_portable),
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

    def _cost_ns(self, when: Value, moved: Expr, percents: tuple[int, int]) -> Expr:
        along_columns, along_rows = map(device.bandwidth, percents)
        rate = select(self.runs_along_rows, along_rows, along_columns)
        return select(when, LAUNCH_NS + moved // rate, 0)
