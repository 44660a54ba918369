"""Attention's backward pass on Hopper's tensor cores, for dense problems."""

from dataclasses import dataclass
from typing import Any, Literal

from generator.expand import (
    ELEMENT_TYPES,
    Expr,
    Family,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    minimum,
    ptr,
    reject_unless,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Attention as op
from ..shared import problem, tma

STRIP = 64  # The rows of a wgmma.
MAX_SHARED_BYTES = 227 * 1024
BARRIER_BYTES = 512  # With the ring of jobs.
# Estimates.
PRODUCTS_PER_NS = 2400  # Multiply-adds of one SM.
BYTES_PER_NS = 2500
LAUNCH_NS = 2500


class Jobs:
    """The host's half of jobs.cuh."""

    def __init__(self, queries: int, keys: int) -> None:
        self.queries, self.keys = queries, keys
        self.query_tiles = define("query_tiles", ceil_div(op.q_len, queries))
        self.key_tiles = define("key_tiles", ceil_div(op.kv_len, keys))
        # Parts take whole heads where they can, since a mask leaves those equally long.
        self.wanted_parts = Knob("parts", [1, 2, 3, 4, 6, 8, 16, 32, 64])
        self.part_heads = define("part_heads", ceil_div(problem.group, self.wanted_parts))
        self.head_parts = define("head_parts", ceil_div(problem.group, self.part_heads))
        most_tile_parts = self.wanted_parts // self.head_parts
        self.part_tiles = define("part_tiles", ceil_div(self.query_tiles, most_tile_parts))
        self.tile_parts = define("tile_parts", ceil_div(self.query_tiles, self.part_tiles))
        self.parts = define("part_count", self.head_parts * self.tile_parts)
        self.streams = define("streams", op.batch * op.kv_heads * self.parts)
        self.count = define("jobs", self.streams * self.key_tiles)

    def arguments(self) -> dict[str, Any]:
        bundles = ceil_div(self.streams, Knob("bundle", [16, 4, 8, 32]))
        streams = define("bundle_streams", ceil_div(self.streams, bundles))
        return {
            "band": problem.band(),
            "count": u32(self.count),
            "whole_bundles": u32(self.streams // streams),
            "bundle_jobs": divisor(streams * self.key_tiles),
            "streams": divisor(streams),
            "last_streams": divisor(maximum(self.streams % streams, 1)),
            "head_parts": divisor(self.head_parts),
            "tile_parts": divisor(self.tile_parts),
            "kv_heads": divisor(op.kv_heads),
            "group": i32(problem.group),
            "part_heads": i32(self.part_heads),
            "part_tiles": i32(self.part_tiles),
        }

    def steps(self, per_job: int) -> Expr:
        """About how many steps the busiest block takes, if a job's ends count as `per_job`."""
        seen = ceil_div(minimum(op.q_len, op.highest - op.lowest + self.keys), self.queries)
        longest = define("longest", self.part_heads * minimum(self.part_tiles, seen) + per_job)
        level = ceil_div(self.count, device.sm_count) * longest
        pairs = op.pairs // (self.queries * self.keys) + self.query_tiles
        total = op.batch * op.heads * pairs + self.count * per_job
        sloped = maximum(longest, total // device.sm_count + longest // 8)
        return select(op.has_band, minimum(level, sloped), level)


@dataclass(frozen=True)
class HopperBackward(Family):
    type: Literal["f16", "bf16"]
    depth: Literal[64, 96, 128, 192, 256]  # The largest head size that it takes.
    queries: Literal[64, 128]  # Of one step.
    # Of keys, values, queries, o_gradient, the scores' gradients, and pieces of dq.
    stages: tuple[int, int, int, int, int, int]
    holds_operands: bool = False  # Keys and values stay in registers.

    def __post_init__(self) -> None:
        reject_unless(min(self.stages) >= 1, "every ring needs a stage")
        reject_unless(self.stages[-1] <= 3, "there are three warps to carry pieces of dq")
        reject_unless(self._key_registers <= 208, "the sums and scores must fit the registers")
        reject_unless(self._shared_bytes <= MAX_SHARED_BYTES, "it must fit shared memory")

    @property
    def _keys(self) -> int:
        return 2 * STRIP if self.depth <= 128 else STRIP

    @property
    def _piece_columns(self) -> int:
        return self.depth if self.depth < 128 else 64

    @property
    def _key_registers(self) -> int:
        fragments = (self.depth + self.queries) * self._keys // 128
        return max(fragments + self.holds_operands * self.depth // 2 + 16, 192)

    @property
    def _shared_bytes(self) -> int:
        keys, values, queries, gradients, scores, pieces = self.stages
        row = 128 * -(-self.depth // 64)
        return (
            (keys + values) * self._keys * row
            + (queries + gradients) * self.queries * (row + 4)
            + scores * self._keys * self.queries * 2
            + pieces * STRIP * self._piece_columns * 4
            + (self._keys == STRIP) * STRIP * self.queries * 4
            + BARRIER_BYTES
            + 1023
        ) & -1024

    def _kernel(self, name: str, source: str, **context: int) -> Kernel:
        context_ = {"ELEMENT": ELEMENT_TYPES[self.type].cuda, **context}
        return Kernel(name, f"attention/hopper_backward/{source}.cu", "sm_90a", context_)

    def _small_step(self, source: str, grid: Value, when: Value = 1, **arguments: Any) -> Step:
        kernel = self._kernel(f"attention_hopper_backward_{source}_{self.type}", source)
        return Step(
            kernel=kernel, grid=[grid], block=[256], when=when, dependent=1, arguments=arguments
        )

    def variant(self) -> Variant:
        shape = f"{self.queries}x{self._keys}x{self.depth}_s{''.join(map(str, self.stages))}"
        name = f"attention_hopper_backward_{self.type}_{shape}{'_held' * self.holds_operands}"
        jobs = Jobs(self.queries, self._keys)
        head_strips = jobs.query_tiles * (self.queries // STRIP)
        strips = define("strips", op.batch * op.heads * head_strips)
        strip_pieces = self.depth // self._piece_columns
        key_elements = define("key_elements", op.batch * op.kv_heads * op.kv_len * op.head_dim)
        partial_bytes = define("partial_bytes", (jobs.parts > 1) * jobs.parts * key_elements * 8)
        shared = {
            **{x.name: problem.view(x) for x in (op.dq, op.dk, op.dv)},
            "scale": problem.scale(),
            "band": problem.band(),
            "batches": i32(op.batch),
            "heads": i32(op.heads),
            "kv_heads": i32(op.kv_heads),
            "strips": i32(head_strips),
            "parts": i32(jobs.parts),
            "offsets": ptr(Workspace("offsets", strips * STRIP * 4)),
            "deltas": ptr(Workspace("deltas", strips * STRIP * 4)),
            "turns": ptr(Workspace("turns", strips * strip_pieces * 4)),
            "partials": ptr(Workspace("partials", partial_bytes)),
            "status": ptr(Workspace("status", 8)),
        }
        prepare = self._small_step(
            "prepare", strips, problem=shared, o=problem.view(op.saved_o),
            o_gradient=problem.view(op.o_gradient), lse=problem.view(op.saved_lse),
            strips=divisor(head_strips), heads=divisor(op.heads), strip_pieces=i32(strip_pieces),
        )  # fmt: skip
        add_parts = self._small_step(
            "add_parts", ceil_div(key_elements, 4 * 256), jobs.parts > 1, problem=shared,
            row_packets=divisor(op.head_dim // 4), keys=divisor(op.kv_len),
            kv_heads=divisor(op.kv_heads),
        )  # fmt: skip
        inputs = (op.q, op.k, op.v, op.o_gradient)
        views: dict[str, Any] = {x.name: problem.view(x) for x in inputs}
        redo = self._small_step("redo", 2 * device.sm_count, problem=shared, **views)
        step_ns = 5 * self.queries * self._keys * self.depth // PRODUCTS_PER_NS
        return Variant(
            name=name,
            tile={"q_len": self.queries, "kv_len": self._keys},
            requires=[
                (op.is_backward, "the pass must be backward"),
                (op.type == self.type, f"the type must be {self.type}"),
                (op.head_dim <= self.depth, f"head_dim must be at most {self.depth}"),
                problem.NOT_EMPTY,
                problem.DENSE,
                problem.NO_SOFTCAP,
                problem.aligned(*inputs, op.saved_o, op.dq, op.dk, op.dv),
                tma.addressable(*inputs),
                (maximum(jobs.count, strips) < 2**30, "there must be under 2^30 tiles"),
                (2 * jobs.parts > jobs.wanted_parts, "there are too few queries for these parts"),
                (partial_bytes < 2**30, "only few keys are worth sharing among blocks"),
            ],
            cost={
                "launch": LAUNCH_NS * (3 + (jobs.parts > 1)),
                "main_loop": jobs.steps(per_job=1) * step_ns,
                "memory": (strips * STRIP * op.head_dim * 4 + 2 * partial_bytes) // BYTES_PER_NS,
            },
            steps=[prepare, self._main_step(name, jobs, strips, shared), add_parts, redo],
        )

    def _main_step(self, name: str, jobs: Jobs, strips: Expr, shared: dict[str, Any]) -> Step:
        rings = ("KEY_STAGES", "VALUE_STAGES", "QUERY_STAGES", "GRADIENT_STAGES", "SCORE_STAGES")
        kernel = self._kernel(
            name, "backward", DEPTH=self.depth, QUERIES=self.queries, KEYS=self._keys,
            PIECE_COLUMNS=self._piece_columns, HOLDS_OPERANDS=int(self.holds_operands),
            **dict(zip((*rings, "COURIERS"), self.stages, strict=True)),
            KEY_REGISTERS=self._key_registers, SHARED_BYTES=self._shared_bytes,
            LOADER_REGISTERS=32 if self._key_registers > 192 else 40,
        )  # fmt: skip
        sums = Workspace("sums", (jobs.key_tiles > 1) * strips * STRIP * self.depth * 4)
        return Step(
            kernel=kernel,
            grid=[minimum(jobs.count, device.sm_count)],
            block=[512],
            shared_bytes=self._shared_bytes,
            dependent=1,
            arguments={
                "q_map": tma.tile_map(op.q, self.queries),
                "k_map": tma.tile_map(op.k, self._keys),
                "v_map": tma.tile_map(op.v, self._keys),
                "o_gradient_map": tma.tile_map(op.o_gradient, self.queries),
                "problem": shared,
                "jobs": jobs.arguments(),
                "sums": ptr(sums),
            },
        )
