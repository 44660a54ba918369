"""Attention's backward pass on Hopper's tensor cores, for dense problems."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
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
)

from ...common.divisor import divisor
from ..operation import Attention as op
from ..shared import problem, tma
from .jobs import STRIP, Jobs, bundles

MAX_SHARED_BYTES = 227 * 1024
CONTROL_BYTES = 3 * 1024  # Barriers, jobs, offsets and deltas.
SMALL_BLOCK = 256
# Estimates.
PRODUCTS_PER_NS = device.per_ns(1162)  # Multiply-adds of one SM.
BYTES_PER_NS = device.bandwidth(60)
LAUNCH_NS = 2500
TRAIL_NS = 6000  # How far a job should start behind the one that it takes turns with.
CACHED_BYTES = 16 * 2**20  # What L2 keeps of tensors that all SMs read.

INPUTS = (op.q, op.k, op.v, op.o_gradient)


@dataclass(frozen=True)
class HopperBackward(Family):
    type: Literal["f16", "bf16"]
    depth: Literal[32, 64, 96, 128, 192, 256]  # The largest head size that it takes.
    stages: tuple[int, int, int]  # Of keys, of values, and of queries with o_gradient.
    # Up to a depth of 128: the stages of dS, and of pieces of dq. Above: the keys of one step of
    # dq.cu, and its stages of keys and values together.
    dq: tuple[int, int]

    def __post_init__(self) -> None:
        reject_unless(min(*self.stages, *self.dq) >= 1, "every ring needs a stage")
        reject_unless(self.stages[2] <= 4, "there are at most 4 stages of queries")
        if self._is_wide:
            reject_unless(self.dq[0] in (32, 48, 64), "a step of dq.cu has 32, 48 or 64 keys")
            reject_unless(self.dq[1] >= 2, "keys and values need a stage each")
            reject_unless(self._dq_bytes <= MAX_SHARED_BYTES, "dq.cu must fit shared memory")
        else:
            reject_unless(self.dq[1] <= 3, "there are three warps to carry pieces of dq")
        reject_unless(self._key_bytes <= MAX_SHARED_BYTES, "it must fit shared memory")

    @property
    def _is_wide(self) -> bool:
        return self.depth > 128

    @property
    def _keys(self) -> int:
        return STRIP if self._is_wide else 2 * STRIP

    @property
    def _piece_columns(self) -> int:
        return self.depth if self.depth < 128 else 64

    @property
    def _row_bytes(self) -> int:
        return 128 * -(-self.depth // 64)

    @property
    def _key_bytes(self) -> int:
        keys, values, queries = self.stages
        inputs = ((keys + values) * self._keys + 2 * queries * STRIP) * self._row_bytes
        if self._is_wide:
            return inputs + 2 * STRIP * STRIP * 4 + CONTROL_BYTES
        scores, pieces = self.dq
        between = STRIP * (scores * self._keys * 2 + pieces * self._piece_columns * 4)
        return inputs + between + CONTROL_BYTES

    @property
    def _dq_bytes(self) -> int:
        keys, stages = self.dq
        return (4 * STRIP + keys * stages) * self._row_bytes + 1024

    @property
    def _name(self) -> str:
        stages, dq = "".join(map(str, self.stages)), "x".join(map(str, self.dq))
        return f"attention_hopper_backward_{self.type}_{self.depth}_s{stages}_q{dq}"

    def variant(self) -> Variant:
        jobs = Jobs(self._keys)
        strips = define("strips", op.batch * op.heads * jobs.query_tiles)
        strip_pieces = 0 if self._is_wide else self.depth // self._piece_columns
        key_elements = define("key_elements", op.batch * op.kv_heads * op.kv_len * op.head_dim)
        partial_bytes = define("partial_bytes", (jobs.parts > 1) * jobs.parts * key_elements * 8)
        shared: Arguments = {
            **{x.name: problem.view(x) for x in (op.dq, op.dk, op.dv)},
            "scale": problem.scale(),
            "band": problem.band(),
            "batches": i32(op.batch),
            "heads": i32(op.heads),
            "kv_heads": i32(op.kv_heads),
            "strips": i32(jobs.query_tiles),
            "parts": i32(jobs.parts),
            "offsets": ptr(Workspace("offsets", strips * STRIP * 4)),
            "deltas": ptr(Workspace("deltas", strips * STRIP * 4)),
            "turns": ptr(Workspace("turns", strips * strip_pieces * 4)),
            "partials": ptr(Workspace("partials", partial_bytes)),
            "status": ptr(Workspace("status", 8)),
        }
        prepare: Arguments = {
            "problem": shared,
            "o": problem.view(op.saved_o),
            "o_gradient": problem.view(op.o_gradient),
            "lse": problem.view(op.saved_lse),
            "strips": divisor(jobs.query_tiles),
            "heads": divisor(op.heads),
            "strip_pieces": i32(strip_pieces),
        }
        add_parts: Arguments = {
            "problem": shared,
            "row_packets": divisor(op.head_dim // 4),
            "keys": divisor(op.kv_len),
            "kv_heads": divisor(op.kv_heads),
        }
        redo: Arguments = {
            "problem": shared,
            **{x.name: problem.view(x) for x in (*INPUTS, op.saved_lse)},
        }
        main_steps, cost = (
            self._wide(jobs, shared) if self._is_wide else self._narrow(jobs, shared, strips)
        )
        return Variant(
            name=self._name,
            tile={"q_len": STRIP, "kv_len": self._keys},
            requires=[
                (op.is_backward, "the pass must be backward"),
                (op.type == self.type, f"the type must be {self.type}"),
                (op.head_dim <= self.depth, f"head_dim must be at most {self.depth}"),
                problem.NOT_EMPTY,
                problem.DENSE,
                problem.NO_SOFTCAP,
                problem.aligned(*INPUTS, op.saved_o, op.dq, op.dk, op.dv),
                tma.addressable(*INPUTS),
                (maximum(jobs.count, strips) < 2**30, "there must be under 2^30 tiles"),
                (2 * jobs.parts > jobs.wanted_parts, "there are too few queries for these parts"),
                (partial_bytes < 2**30, "only few keys are worth sharing among blocks"),
            ],
            cost={
                "launch": LAUNCH_NS * (2 + len(main_steps) + (jobs.parts > 1)),
                "memory": (strips * STRIP * op.head_dim * 4 + 2 * partial_bytes) // BYTES_PER_NS,
                **cost,
            },
            steps=[
                self._small_step("prepare", strips, prepare),
                *main_steps,
                self._small_step(
                    "add_parts", ceil_div(key_elements, 4 * SMALL_BLOCK), add_parts, jobs.parts > 1
                ),
                self._small_step("redo", 2 * device.sm_count, redo),
            ],
        )

    def _narrow(
        self, jobs: Jobs, shared: Arguments, strips: Expr
    ) -> tuple[list[Step], dict[str, Value]]:
        bundle = Knob("bundle", [4, 8, 16, 32, 64])
        sums = Workspace("sums", (jobs.key_tiles > 1) * strips * STRIP * self.depth * 4)
        arguments: Arguments = {
            "keys": self._key_arguments(jobs, shared, bundle),
            "sums": ptr(sums),
        }
        step = self._key_step(
            "all_gradients", jobs, arguments,
            PIECE_COLUMNS=self._piece_columns, SCORE_STAGES=self.dq[0], COURIERS=self.dq[1],
        )  # fmt: skip
        step_ns = self._products_ns(5 * STRIP * self._keys)
        main_loop = define("main_loop_ns", jobs.busiest_steps() * step_ns)
        # Equal jobs start evenly spaced. Those of a causal mask are shorter, and end in bunches.
        spaced = device.sm_count * TRAIL_NS // (jobs.most_steps * step_ns)
        needed = minimum(select(op.has_band, maximum(2 * spaced, 32), spaced), 64)
        # Few streams do best as one bundle, unless their jobs are long and equal. Those drift
        # apart, until none finds in L2 what the one before it read.
        is_one_bundle = (jobs.streams <= 32) & (op.has_band | (spaced >= 4))
        wanted = define("wanted_bundle", select(is_one_bundle, 32, needed))
        waiting = main_loop * maximum(wanted - bundle, 0) // maximum(8 * wanted, 1)
        # The larger a bundle, the more of its sums leave L2 between turns.
        return [step], {"main_loop": main_loop, "turns": waiting + main_loop * bundle // 1000}

    def _wide(self, jobs: Jobs, shared: Arguments) -> tuple[list[Step], dict[str, Value]]:
        """Nothing takes turns here. Bundles only let the longest jobs start first."""

        def cached_streams(rows: Expr) -> Expr:
            return maximum(CACHED_BYTES // (4 * op.head_dim * rows), 1)

        keys, stages = self.dq
        tiles, streams = ceil_div(op.q_len, 2 * STRIP), op.batch * op.heads
        dq = Step(
            kernel=self._kernel(
                f"{self._name}_dq",
                "dq",
                DEPTH=self.depth,
                KEYS=keys,
                STAGES=stages,
                SHARED_BYTES=self._dq_bytes,
            ),
            grid=[streams * tiles],
            block=[384],
            shared_bytes=self._dq_bytes,
            dependent=1,
            arguments={
                **self._maps(2 * STRIP, keys),
                "problem": shared,
                "bundles": bundles(streams, tiles, problem.group * cached_streams(op.kv_len)),
                "heads": divisor(op.heads),
                "group": divisor(problem.group),
            },
        )
        bundle = cached_streams(jobs.part_heads * jobs.part_tiles * STRIP)
        dk_dv = self._key_step("dk_dv", jobs, self._key_arguments(jobs, shared, bundle))
        dq_steps = maximum(
            streams * op.pairs // (2 * STRIP * keys * device.sm_count), ceil_div(op.kv_len, keys)
        )
        return [dq, dk_dv], {
            "main_loop": jobs.busiest_steps() * self._products_ns(4 * STRIP * STRIP)
            + dq_steps * self._products_ns(6 * STRIP * keys)
        }

    def _products_ns(self, pairs: int) -> Expr:
        return pairs * self.depth // PRODUCTS_PER_NS

    def _maps(self, queries: int, keys: int) -> Arguments:
        rows = zip(INPUTS, (queries, keys, keys, queries), strict=True)
        return {f"{x.name}_map": tma.tile_map(x, count) for x, count in rows}

    def _key_arguments(self, jobs: Jobs, shared: Arguments, bundle: Value) -> Arguments:
        return {**self._maps(STRIP, self._keys), "problem": shared, "jobs": jobs.order(bundle)}

    def _kernel(self, name: str, source: str, **context: int) -> Kernel:
        template = f"attention/hopper_backward/{source}.cu"
        return Kernel(
            name, template, "sm_90a", {"ELEMENT": ELEMENT_TYPES[self.type].cuda, **context}
        )

    def _key_step(self, source: str, jobs: Jobs, arguments: Arguments, **context: int) -> Step:
        keys, values, queries = self.stages
        kernel = self._kernel(
            f"{self._name}_{source}", source, DEPTH=self.depth, KEYS=self._keys, KEY_STAGES=keys,
            VALUE_STAGES=values, QUERY_STAGES=queries, SHARED_BYTES=self._key_bytes, **context,
        )  # fmt: skip
        return Step(
            kernel=kernel,
            grid=[minimum(jobs.count, device.sm_count)],
            block=[384 if self._is_wide else 512],
            shared_bytes=self._key_bytes,
            dependent=1,
            arguments=arguments,
        )

    def _small_step(self, source: str, grid: Value, arguments: Arguments, when: Value = 1) -> Step:
        kernel = self._kernel(f"attention_hopper_backward_{self.type}_{source}", source)
        return Step(
            kernel=kernel,
            grid=[grid],
            block=[SMALL_BLOCK],
            when=when,
            dependent=1,
            arguments=arguments,
        )
