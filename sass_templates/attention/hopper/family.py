"""Attention's forward pass on Hopper's tensor cores, for dense problems."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Chip,
    Expr,
    Family,
    Kernel,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    define,
    device,
    i32,
    maximum,
    minimum,
    ptr,
    reject_unless,
    round_up,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Attention as op
from ..shared import problem, tma

MAX_SHARED_BYTES = Chip.of("sm_90").shared_bytes_per_block
BARRIER_BYTES = 1024
# For one SM, fitted on an H200.
PRODUCTS_PER_NS = device.per_ns(1616)  # Multiply-adds.
SCORES_PER_NS = device.per_ns(10.2)  # Of all consumers together,
LONE_SCORES_PER_NS = device.per_ns(6.6)  # and of one.
STEP_NS, TILE_NS = 90, 1400
BYTES_PER_NS = maximum(device.bandwidth(65) // device.sm_count, 1)


@dataclass(frozen=True)
class Hopper(Family):
    type: Literal["f16", "bf16"]
    depth: Literal[64, 96, 128, 192, 256]  # The largest head size that it takes.
    tile: tuple[int, int]  # Queries and keys.
    stages: int = 2  # Of keys, and as many of values.

    def __post_init__(self) -> None:
        queries, keys = self.tile
        reject_unless(queries in (128, 192), "a tile has 128 or 192 queries")
        reject_unless(keys in range(16, 257, 16), "a block has 16, 32, ... or 256 keys")
        reject_unless(self._shared_bytes(1) <= MAX_SHARED_BYTES, "it must fit shared memory")

    def _shared_bytes(self, query_stages: int) -> int:
        rows = query_stages * self.tile[0] + 2 * self.stages * self.tile[1]
        return rows * 128 * -(-self.depth // 64) + BARRIER_BYTES

    def variant(self) -> Variant:
        queries, keys = self.tile
        name = f"attention_hopper_{self.type}_{queries}x{keys}x{self.depth}_s{self.stages}"
        query_stages = 2 if self._shared_bytes(2) <= MAX_SHARED_BYTES else 1
        shared_bytes = self._shared_bytes(query_stages)
        context = {
            "ELEMENT": ELEMENT_TYPES[self.type].cuda, "DEPTH": self.depth, "KEYS": keys,
            "CONSUMERS": queries // 64, "QUERY_STAGES": query_stages, "STAGES": self.stages,
            "SHARED_BYTES": shared_bytes,
        }  # fmt: skip
        paired = Knob("paired", [0, 1])
        head_tiles = define("head_tiles", ceil_div(op.q_len, queries))
        head_jobs = ceil_div(head_tiles, paired + 1)
        jobs = define("jobs", op.batch * op.heads * head_jobs)
        step = Step(
            kernel=Kernel(name, "attention/hopper/forward.cu", "sm_90a", context),
            grid=[minimum(jobs, device.sm_count)],
            block=[128 + 2 * queries],
            shared_bytes=shared_bytes,
            dependent=1,
            arguments={
                "q_map": tma.tile_map(op.q, 64),
                "k_map": tma.tile_map(op.k, keys),
                "v_map": tma.tile_map(op.v, keys),
                "problem": {
                    **{x.name: problem.view(x) for x in (op.q, op.k, op.v, op.o, op.lse)},
                    "sinks": ptr(op.sinks),
                    "scale": problem.scale(),
                    "band": problem.band(),
                    "group": divisor(problem.group),
                },
                "tiles": {
                    "band": problem.band(),
                    "jobs": u32(jobs),
                    "head_jobs": divisor(head_jobs),
                    "heads": divisor(op.heads),
                    "head_tiles": i32(head_tiles),
                    "is_paired": i32(paired),
                },
            },
        )
        return Variant(
            name=name,
            tile={"q_len": queries, "kv_len": keys},
            requires=[
                (op.is_forward, "the pass must be forward"),
                (op.type == self.type, f"the type must be {self.type}"),
                (op.head_dim <= self.depth, f"head_dim must be at most {self.depth}"),
                problem.NOT_EMPTY,
                problem.DENSE,
                problem.NO_SOFTCAP,
                problem.aligned(op.q, op.k, op.v, op.o),
                tma.addressable(op.q, op.k, op.v),
                (jobs < 2**30, "there must be under 2^30 tiles"),
                (~paired | ((op.causal != "none") & (head_tiles > 1)), "only causal tiles pair up"),
            ],
            cost=self._cost(paired, jobs),
            steps=[step],
        )

    def _cost(self, paired: Expr, jobs: Expr) -> dict[str, Value]:
        queries, keys = self.tile
        products = 2 * queries * keys * self.depth // PRODUCTS_PER_NS
        one_consumer = products * 64 // queries + 64 * keys // LONE_SCORES_PER_NS + STEP_NS
        step = maximum(products, queries * keys // SCORES_PER_NS, one_consumer)
        # Under a causal mask, the last tile sees the most keys, and the first the fewest.
        most = minimum(op.kv_len, op.highest - op.lowest + queries)
        fewest = minimum(maximum(op.highest + queries, 1), most)
        longest, shortest = (round_up(x, keys) // keys * step + TILE_NS for x in (most, fewest))
        waves = ceil_div(jobs, device.sm_count)
        unpaired = (waves - 1) * (3 * longest + shortest) // 4 + longest
        main_loop = define("main_loop_ns", select(paired, waves * (longest + shortest), unpaired))
        rows = 2 * op.batch * (op.heads * op.q_len + op.kv_heads * op.kv_len)
        memory = 2 * rows * op.head_dim // (BYTES_PER_NS * minimum(jobs, device.sm_count))
        return {"launch": 3500, "main_loop": main_loop, "memory": maximum(memory - main_loop, 0)}
