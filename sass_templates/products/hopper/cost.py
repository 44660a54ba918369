"""How long a product takes on the wgmma families, in nanoseconds.

An SM's work and the traffic to DRAM overlap, so the longer of them counts, and a little of the
other. The constants were fitted to the times of all candidates on an H100, with a foreign kernel
before each call.
"""

from dataclasses import dataclass

from generator.expand import (
    Expr,
    Value,
    ceil_div,
    define,
    device,
    gemm,
    maximum,
    minimum,
    select,
    size_of,
)

from .launch import Launch
from .tiling import STAGE_DEPTH_BYTES

Number = Expr | int

DRAM_BYTES_PER_NS = device.bandwidth(97)
L2_BYTES_PER_NS_PER_SM = device.per_ns(55.6)
SHARED_BYTES_PER_NS_PER_SM = device.per_ns(124)
# Multiply-adds, times the bytes of an element, that an SM sustains under the GPU's power limit.
TENSOR_BYTE_PRODUCTS_PER_NS_PER_SM = device.per_ns(3384)
HAS_GATE = gemm.activation >= "gelu"  # Every activation from that one on has an exponential.

# An SM's rates while nothing else holds it back. The traffic of the whole grid slows it further.
_PEAK_BYTE_PRODUCTS_PER_NS = device.per_ns(4096)
_PEAK_SHARED_BYTES_PER_NS = device.per_ns(195)
_PEAK_LOADED_BYTES_PER_NS = device.per_ns(126)
_L2_BYTES_PER_LOST_NS = 22000
_REPACK_LAUNCH_NS = 1000


def usable_sms(cluster: Number, resident: Number = 1) -> Expr:
    """How many blocks run at once in clusters of that size, if an SM holds `resident` of them.

    A cluster lies within a GPC. An H100's 132 SMs took 39 clusters of 3, 30 of 4, 17 of 6 and 15
    of 8, with one block on each.
    """
    alone = select(cluster == 3, 89, select(cluster == 6, 78, 91))
    together = select(cluster == 4, 188, select(cluster == 6, 178, 182))
    percent = select(cluster <= 2, 100 * resident, select(resident == 1, alone, together))
    return maximum(device.sm_count * percent // 100, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stream:
    """An operand on its way from DRAM to the blocks."""

    bytes: Expr
    # Of those that a block needs in a step, and how many blocks share their loading.
    rows: Number
    sharers: Number
    # How many clusters read each of its bytes.
    readers: Expr
    # Whether its rows start inside a cache line, and whether a box takes only a part of each line.
    straddles: Number
    cuts_lines: Number = 0
    # Of an mn-major operand with short rows: how many more of them share a cache line than one.
    crowding: Number = 0

    @property
    def requested_bytes(self) -> Expr:
        """By one block in a step, counting the cache lines that it gets only in part."""
        lines = 5 + select(self.straddles, 2, 0) + select(self.cuts_lines, 2, 0)
        return self.rows * (STAGE_DEPTH_BYTES * lines // 5) // self.sharers

    @property
    def fetched_bytes(self) -> Expr:
        """From DRAM. Readers that drift apart, or sit in the other half of L2, fetch some again."""
        whole = self.bytes + self.bytes // 10 * (self.straddles + self.cuts_lines)
        return whole + (self.bytes - self.bytes // self.readers) // 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """A product's tiles, on blocks that each take `steps` steps through a ring of `stages`."""

    first: Stream
    second: Stream
    blocks: Expr  # A persistent block counts once for each of its tiles.
    cluster: Number
    resident: Number  # How many blocks fit on an SM.
    steps: Expr
    stages: Number
    stage_bytes: Number
    multiplying_ns: Number  # Of one step.
    outside_rows: Number = 0  # Boxes that reach outside their matrix load slowly.

    @property
    def waves(self) -> Expr:
        """The blocks of the busiest SM."""
        return ceil_div(self.blocks, usable_sms(self.cluster))

    @property
    def rounds(self) -> Expr:
        """How many of those run one after another."""
        return ceil_div(self.blocks, usable_sms(self.cluster, self.resident))

    def terms(self, refill_ns: int, between_tiles_ns: Expr) -> dict[str, Value]:
        """A released stage is full again after `refill_ns` and the time for its bytes."""
        first, second = self.first.requested_bytes, self.second.requested_bytes
        loading = (first + second) // _PEAK_LOADED_BYTES_PER_NS + self.outside_rows + 30
        sm_steps = self.waves * self.steps
        working = define("working_ns", sm_steps * maximum(self.multiplying_ns, loading))
        waiting = self.rounds * self.steps * (refill_ns + self.stage_bytes // 50) // self.stages
        # Without clusters, neighbouring SMs ask for the same second operand, and L2 answers once.
        requested = first + select(self.cluster == 1, 2 * second // 3, second)
        traffic = define("l2_ns", self.blocks * self.steps * requested // _L2_BYTES_PER_LOST_NS)
        busy = define("busy_ns", maximum(working, waiting) + traffic + between_tiles_ns)
        moved = self.first.fetched_bytes + self.second.fetched_bytes + _stored_bytes()
        memory = define("memory_ns", moved // DRAM_BYTES_PER_NS)
        shorter, longer = minimum(busy, memory), maximum(busy, memory)
        # Each short row is a request of its own, and L2 answers those for one line in turn.
        crowding = sum(x.crowding * x.readers for x in (self.first, self.second))
        shares = self.first.sharers * self.second.sharers > 1
        return {
            "launch": 2000,
            "main_loop": busy,
            "memory": longer - busy,
            "contention": shorter * shorter // (4 * longer),
            "multiplying": working // 8,
            "l2_traffic": traffic // 4,
            "sharing": select(shares, 50 + 4 * sm_steps, 0),
            "crowded_lines": 2 * self.steps * crowding // 3,
        }


def crowding_of(is_mn_major: Value, extent: Expr) -> Expr:
    """For a 16-bit operand of that many rows or columns."""
    return select(is_mn_major, maximum(64 // maximum(extent, 8) - 1, 0), 0)


def _stored_bytes() -> Expr:
    """Rows that start inside a sector cost about twice as much to write."""
    size = size_of(gemm.type_d)
    outputs = gemm.m * gemm.n * select(gemm.sum_batch, 1, gemm.batch)
    return outputs * size * select(gemm.ldd * size % 32 == 0, 1, 2)


def multiplying_ns(rows: int, columns: int, stage_bytes: Number, products: int = 1) -> Expr:
    """One step on one SM: the slower of the tensor cores and shared memory."""
    tensor = products * rows * columns * STAGE_DEPTH_BYTES // _PEAK_BYTE_PRODUCTS_PER_NS
    # TMA writes the stage, and each warpgroup reads its 64 rows of A and all of B.
    read = products * rows // 64 * (64 + columns) * STAGE_DEPTH_BYTES
    return maximum(tensor, (stage_bytes + read) // _PEAK_SHARED_BYTES_PER_NS)


def promotion_ns(rows: int, step_ns: Expr) -> Expr:
    """For 8-bit floats. A lone warpgroup leaves the tensor cores idle while it adds up a block."""
    return step_ns // 8 + (70 if rows == 64 else 0)


def grid_of(
    launch: Launch, *, blocks: Expr, cluster: Expr, resident: Number, steps: Expr, stages: Number
) -> Grid:
    """For the kernels that share `Launch`."""
    tiling, element = launch.tiling, launch.element
    a_bytes, b_bytes = (
        x.source.extent * x.matrices * gemm.k * (element.size * element.planes)
        for x in (launch.a, launch.b)
    )
    a_straddles, b_straddles = (
        ~x.is_repacked & (x.source.leading * element.size % 128 != 0) for x in (launch.a, launch.b)
    )
    has_narrow_boxes = element.transposes and tiling.b_span < 128
    step_ns = multiplying_ns(
        *tiling.tile, launch.stage_bytes, len(element.products) // element.planes
    )
    if tiling.type == "f8":
        step_ns += promotion_ns(tiling.tile_m, step_ns)
    return Grid(
        first=Stream(
            bytes=a_bytes,
            rows=launch.a_rows,
            sharers=launch.cluster_n,
            readers=launch.patches_n,
            straddles=a_straddles,
            crowding=crowding_of(launch.a.is_mn_major, launch.m),
        ),
        second=Stream(
            bytes=b_bytes,
            rows=tiling.tile_n,
            sharers=launch.cluster_m,
            readers=launch.patches_m,
            straddles=b_straddles,
            crowding=crowding_of(launch.b.is_mn_major, launch.n),
            cuts_lines=launch.b.is_mn_major & (launch.n > tiling.tile_n) if has_narrow_boxes else 0,
        ),
        blocks=blocks,
        cluster=cluster,
        resident=resident,
        steps=steps,
        stages=stages,
        stage_bytes=launch.stage_bytes,
        multiplying_ns=step_ns,
        outside_rows=maximum(tiling.tile_n - launch.n, 0) + maximum(launch.a_rows - launch.m, 0),
    )


def repack_ns(launch: Launch) -> Expr:
    """The copy is still in L2 when the product reads it, which makes up for a part of its time."""
    written = launch.a.packed_bytes + launch.b.packed_bytes
    return select(written > 0, _REPACK_LAUNCH_NS + 5 * written // (3 * DRAM_BYTES_PER_NS), 0)
