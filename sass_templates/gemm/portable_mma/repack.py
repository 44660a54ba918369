"""Operands that cp.async cannot take, and their aligned copies in the workspace."""

from dataclasses import dataclass, replace
from functools import cached_property

from generator.expand import (
    Arguments,
    Expr,
    Kernel,
    Knob,
    Step,
    Workspace,
    ceil_div,
    define,
    gemm,
    i64,
    maximum,
    minimum,
    ptr,
    select,
    u32,
)

from ...common import portable
from ..shared.launch import CHUNK_BYTES, Launch, is_chunked

REPACK = Knob("repack", [0, 1])
_THREADS = 256


@dataclass(frozen=True, eq=False)
class Source:
    operand: portable.Operand
    rows: Expr
    size: int  # Of an element.

    @cached_property
    def is_chunked(self) -> Expr:
        """ldmatrix cannot transpose bytes, so those must also lie along k."""
        is_aligned = is_chunked(self.operand, self.rows, self.size)
        test = is_aligned & self.operand.is_k_major if self.size == 1 else is_aligned
        return define(f"{self.operand.name}_is_chunked", test | (gemm.k == 0))

    @property
    def is_copied(self) -> Expr:
        return (REPACK == 1) & ~self.is_chunked

    @property
    def is_copy_k_major(self) -> Expr:
        return Expr("1") if self.size == 1 else self.operand.is_k_major

    @property
    def lines(self) -> Expr:
        return select(self.is_copy_k_major, self.rows, gemm.k)

    @property
    def length(self) -> Expr:
        return select(self.is_copy_k_major, gemm.k, self.rows)

    @property
    def chunks_in_line(self) -> Expr:
        return ceil_div(self.length, CHUNK_BYTES // self.size)

    @cached_property
    def chunks(self) -> Expr:
        matrices = select(self.operand.batch_stride == 0, 1, gemm.batch)
        count = select(self.is_copied, matrices * self.lines * self.chunks_in_line, 0)
        return define(f"{self.operand.name}_chunks", count)

    @cached_property
    def copy(self) -> Workspace:
        return Workspace(f"packed_{self.operand.name}", self.chunks * CHUNK_BYTES)

    def arguments(self, launch: Launch) -> Arguments:
        """This operand's arguments for the GEMM kernel, which reads the copy if there is one."""
        own, is_copied = self.operand, self.is_copied
        leading = self.chunks_in_line * (CHUNK_BYTES // self.size)
        is_stacked = is_copied & (own.batch_stride != 0)
        read = replace(
            own,
            pointer=select(is_copied, self.copy, own.pointer),
            leading=select(is_copied, leading, own.leading),
            batch_stride=select(is_stacked, self.lines * leading, own.batch_stride),
            is_k_major=select(is_copied, self.is_copy_k_major, own.is_k_major),
        )
        return launch.operand_arguments(read, self.is_chunked | is_copied)

    def copy_arguments(self) -> Arguments:
        own = self.operand
        is_turned = self.is_copy_k_major != own.is_k_major
        return {
            "from": ptr(own.pointer),
            "to": ptr(self.copy),
            "line_stride": i64(select(is_turned, 1, own.leading)),
            "element_stride": i64(select(is_turned, own.leading, 1)),
            "batch_stride": i64(own.batch_stride),
            "length": i64(self.length),
            "lines": i64(self.lines),
            "chunks_in_line": i64(self.chunks_in_line),
            "chunks": i64(self.chunks),
        }


def repack_step(a: Source, b: Source) -> Step:
    blocks = ceil_div(maximum(a.chunks, b.chunks), _THREADS)
    return Step(
        kernel=Kernel("gemm_repack", "gemm/portable_mma/repack.cu", "sm_80", {"THREADS": _THREADS}),
        grid=[minimum(blocks, 2**31 - 1), 2],
        block=[_THREADS],
        arguments={"a": a.copy_arguments(), "b": b.copy_arguments(), "size": u32(a.size)},
    )
