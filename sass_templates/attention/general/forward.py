"""The launch of forward.cu and its merge, for long queries and for decoding."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Chip,
    Expr,
    Knob,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    ceil_log2,
    define,
    device,
    i32,
    maximum,
    minimum,
    null,
    ptr,
    reject_unless,
    select,
)

from ...common.divisor import divisor
from ..operation import Attention as op
from ..shared import problem
from . import base

_PART_BYTES = 40  # For 8 columns.
_MERGE_WARPS = 8
_LARGEST_CLUSTER = 16
_HOPPER_SHARED_BYTES = Chip.of("sm_90").shared_bytes_per_block
# The shares of an SM's rates that the kernel reaches, as fitted on an H200.
_SM_BYTES_PER_NS = device.per_ns(32.4)  # Through its shared memory.
_PRODUCTS_PER_NS = device.mma_per_cycle * device.clock_mhz // 2400  # Multiply-adds.


@dataclass(frozen=True)
class Forward:
    family: base.General
    row_warps: int
    key_warps: int
    warp_keys: int
    slots: int
    is_hopper: bool = False

    def __post_init__(self) -> None:
        most = _HOPPER_SHARED_BYTES if self.is_hopper else base.PORTABLE_SHARED_BYTES
        reject_unless(self.shared_bytes <= most, "it must fit shared memory")
        reject_unless(self.slots >= 2, "keys and values need a slot each")
        reject_unless(self.warp_keys % 16 == 0, "a warp's keys must be a multiple of 16")

    @property
    def warps(self) -> int:
        return self.row_warps * self.key_warps

    @property
    def rows(self) -> int:
        return 16 * self.row_warps

    @property
    def keys(self) -> int:
        return self.warp_keys * self.key_warps

    @property
    def shared_bytes(self) -> int:
        depth = self.family.depth
        tiles = (self.rows + self.slots * self.keys) * depth * 2
        results = self.family.staging_bytes(self.warps) + 16 * self.warps * 8
        inbox = self.rows * depth // 8 * _PART_BYTES + 16 if self.is_hopper else 0
        return max(tiles, results) + inbox

    def variant(self, name: str, parts: Knob, *limits: problem.Requirement) -> Variant:
        family, target = self.family, "sm_90a" if self.is_hopper else "sm_80"
        in_cluster = Knob("in_cluster", [1, 0]) if self.is_hopper else 0
        merges = define("merges", (parts > 1) & (in_cluster == 0))

        tile_heads = define("tile_heads", minimum(problem.group, self.rows))
        tile_queries = define("tile_queries", minimum(self.rows // tile_heads, op.q_len))
        tile_rows = tile_queries * tile_heads
        tiles_of_group = ceil_div(problem.group, tile_heads)
        tiles_of_head = define("tiles_of_head", problem.query_tiles(tile_queries))
        tiles = define("tiles", tiles_of_head * tiles_of_group * op.kv_heads)
        part_bytes = tiles * tile_rows * parts * (op.head_dim // 8) * _PART_BYTES
        workspace = Workspace("partials", select(merges, part_bytes, 0))
        is_aligned, _ = problem.aligned(op.q, op.k, op.v, op.o)
        arguments: Arguments = {
            **{tensor.name: problem.view(tensor) for tensor in (op.q, op.k, op.v, op.o, op.lse)},
            "sequences": problem.sequences(),
            "head_dim": i32(op.head_dim),
            "is_aligned": i32(is_aligned),
            "group": i32(problem.group),
            "tile_queries": i32(tile_queries),
            "tile_heads": divisor(tile_heads),
            "tiles_of_group": divisor(tiles_of_group),
            "tiles_of_head": divisor(tiles_of_head),
            "tiles_of_sequence": divisor(ceil_div(op.q_len, tile_queries)),
            "parts_log2": i32(ceil_log2(parts)),
            "workspace": ptr(select(merges, workspace, null)),
            "sinks": ptr(op.sinks),
            "page_table": problem.page_table(),
            "page_size": divisor(select(op.page_table.is_used, op.page_size, op.kv_len)),
            "scoring": base.scoring(),
        }
        kernel = family.kernel(
            name, "general/forward.cu", target, DEPTH=family.depth, ROW_WARPS=self.row_warps,
            KEY_WARPS=self.key_warps, WARP_KEYS=self.warp_keys, SLOTS=self.slots,
            HOPPER=int(self.is_hopper), SHARED_BYTES=self.shared_bytes,
            BLOCKS=self._blocks_per_sm,
        )  # fmt: skip
        merge = family.kernel(
            f"attention_merge_{family.type}_{target}", "general/merge.cu", target,
            WARPS=_MERGE_WARPS, HOPPER=int(self.is_hopper),
        )  # fmt: skip
        steps = [
            Step(
                kernel=kernel,
                grid=[tiles, parts],
                block=[32 * self.warps],
                cluster=[1, select(merges, 1, parts)] if self.is_hopper else [],
                shared_bytes=self.shared_bytes,
                dependent=int(self.is_hopper),
                arguments=arguments,
            ),
            Step(
                kernel=merge,
                when=merges,
                grid=[tiles, tile_rows],
                block=[32 * _MERGE_WARPS],
                dependent=int(self.is_hopper),
                arguments=arguments,
            ),
        ]
        requires = [
            *family.requirements("forward"),
            *limits,
            (tiles < 2**31, "there must be under 2^31 tiles"),
            (parts <= ceil_div(op.kv_len, self.keys), "each part must have keys"),
            ((parts == 1) | (tiles * parts <= 16 * device.sm_count), "it has blocks enough"),
        ]
        if self.is_hopper:
            fits = select(in_cluster, parts <= _LARGEST_CLUSTER, parts > 1)
            requires.append((fits, f"a cluster has 1 to {_LARGEST_CLUSTER} parts"))
        return Variant(
            name=name,
            tile={"q_len": self.rows, "kv_len": self.keys},
            requires=requires,
            cost=self._cost(tiles, tile_queries, parts, merges),
            steps=steps,
        )

    @property
    def _blocks_per_sm(self) -> int:
        """The most on any chip. Only 8 warps can each have all the registers that they can use."""
        room = max(chip.shared_bytes_per_sm for chip in Chip.all()) // (self.shared_bytes + 1024)
        return min(max(8 // self.warps, 1), room)

    def _cost(self, tiles: Expr, tile_queries: Expr, parts: Expr, merges: Expr) -> dict[str, Value]:
        depth, blocks = self.family.depth, tiles * parts
        sequence_keys = op.kv_len // select(op.kv_offsets.is_used, op.batch, 1)
        keys = minimum(sequence_keys, op.keys_before + op.keys_after + tile_queries)
        steps = define("steps", ceil_div(keys, parts * self.keys))
        # A step takes as long as one warp needs, or as the SM needs for all of its blocks.
        latency = 390 + self.warp_keys * depth // 6
        products = 2 * self.rows * self.keys * depth // _PRODUCTS_PER_NS
        throughput = maximum(products, 4 * self.keys * depth // _SM_BYTES_PER_NS)
        # Large clusters leave some SMs of each group idle.
        sms = define(
            "sms", select(~merges & (parts > 2), device.sm_count * 7 // 8 + 1, device.sm_count)
        )
        room = maximum(device.shared_bytes_per_sm // (self.shared_bytes + 1024), 1)
        waves = ceil_div(blocks, sms * minimum(self._blocks_per_sm, room))
        paced = maximum(waves * latency, ceil_div(blocks, sms) * throughput)
        main_loop = define("main_loop_ns", steps * paced + (waves - 1) * (1500 + 30 * self.rows))
        cache_bytes = op.batch * op.kv_heads * keys * op.head_dim * 4
        memory = define("memory_ns", cache_bytes // device.bandwidth(104))
        in_cluster = select(parts > 1, 400 + 60 * parts + 2 * blocks, 0)
        return {
            "launch": 3400 if self.is_hopper else 4400,
            "memory": memory,
            "main_loop": maximum(main_loop - memory * 7 // 8, main_loop // 8),
            "merge": select(merges, 1500 + 4 * blocks, in_cluster),
        }
