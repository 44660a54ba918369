"""Attention's gradients on mma.sync: every problem, on every chip from sm_80."""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Kernel,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    select,
)

from ...common.divisor import divisor
from ..general import base
from ..operation import Attention as op
from ..shared import problem

_ROWS = 64
_THREADS = 128
_BLOCK_NS = 5000  # An estimate, for its first loads and its last stores.
_SINK_THREADS = 1024
_STATISTICS = {
    "data": ptr(Workspace("statistics", op.q_batch * op.heads * op.q_len * 8)),
    "batch_stride": i64(op.heads * op.q_len),
    "head_stride": i64(op.q_len),
    "row_stride": i64(1),
}


@dataclass(frozen=True)
class MmaBackward(base.General):
    @property
    def _step_rows(self) -> int:
        return 16 if self.depth == 256 else 32

    @property
    def _blocks_per_sm(self) -> int:
        return 3 if self.depth == 64 else 2

    def variant(self) -> Variant:
        name = f"attention_mma_backward_{self.type}_{_ROWS}x{self._step_rows}x{self.depth}"
        query_tiles = define("query_tiles", problem.query_tiles(_ROWS))
        key_tiles = define("key_tiles", problem.key_tiles(_ROWS))
        most_blocks = maximum(query_tiles * op.heads, key_tiles * op.kv_heads)
        return Variant(
            name=name,
            tile={"q_len": _ROWS, "kv_len": _ROWS},
            requires=[
                *self.requirements("backward"),
                (most_blocks < 2**31, "there must be under 2^31 tiles"),
            ],
            cost={
                "launch": 6000,
                "dq": self._time(query_tiles * op.heads, 1, op.kv_len),
                "dk_dv": self._time(2 * key_tiles * op.kv_heads, problem.group, op.q_len),
            },
            steps=[
                self._step(f"{name}_dq", query_tiles, for_keys=False),
                self._step(f"{name}_dk_dv", key_tiles, for_keys=True),
                _sinks_step(),
            ],
        )

    def _time(self, blocks: Expr, heads: Value, rows: Expr) -> Expr:
        """The time in ns of a kernel whose blocks each walk over `rows` rows of `heads` heads."""
        met = minimum(rows // select(op.is_packed, op.batch, 1), op.highest - op.lowest + _ROWS)
        # Fitted on an H200.
        step_ns = 950 + 400_000 * self._step_rows * self.depth // (
            device.mma_per_cycle * device.clock_mhz
        )
        waves = ceil_div(blocks, device.sm_count * self._blocks_per_sm)
        return waves * (_BLOCK_NS + heads * ceil_div(met, self._step_rows) * step_ns)

    def _step(self, name: str, tiles_of_head: Expr, for_keys: bool) -> Step:
        queries = {"first": problem.view(op.q), "second": problem.view(op.o_gradient)}
        keys = {"first": problem.view(op.k), "second": problem.view(op.v)}
        inputs = (op.q, op.k, op.v, op.saved_o, op.o_gradient)
        is_aligned, _ = problem.aligned(*inputs, op.dq, op.dk, op.dv)
        tile_bytes = (2 * _ROWS + 4 * self._step_rows) * self.depth * 2
        shared_bytes = max(tile_bytes, self.staging_bytes(_THREADS // 32))
        kernel = self.kernel(
            name, "mma_backward/backward.cu", DEPTH=self.depth, STEP=self._step_rows,
            FOR_KEYS=int(for_keys), SHARED_BYTES=shared_bytes, BLOCKS=self._blocks_per_sm,
        )  # fmt: skip
        return Step(
            kernel=kernel,
            grid=[tiles_of_head * op.kv_heads, 2] if for_keys else [tiles_of_head * op.heads],
            block=[_THREADS],
            shared_bytes=shared_bytes,
            arguments={
                "own": keys if for_keys else queries,
                "other": queries if for_keys else keys,
                "gradient": problem.view(op.dk if for_keys else op.dq),
                "dv": problem.view(op.dv),
                "o": problem.view(op.saved_o),
                "lse": problem.view(op.saved_lse),
                "statistics": _STATISTICS,
                "sequences": problem.sequences(),
                "scoring": base.scoring(),
                "head_dim": i32(op.head_dim),
                "is_aligned": i32(is_aligned),
                "group": i32(problem.group),
                "tiles_of_head": divisor(tiles_of_head),
            },
        )


def _sinks_step() -> Step:
    file, context = "attention/mma_backward/sinks.cu", {"THREADS": _SINK_THREADS}
    return Step(
        kernel=Kernel("attention_sinks_gradient", file, "sm_80", context),
        when=op.sinks.is_used,
        grid=[op.heads],
        block=[_SINK_THREADS],
        arguments={
            "statistics": _STATISTICS,
            "sinks": ptr(op.sinks),
            "dsinks": ptr(op.dsinks),
            "entries": i32(op.q_batch),
            "rows": i32(op.q_len),
        },
    )
