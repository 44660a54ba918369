"""How long a product takes on the wgmma families, in nanoseconds.

The tensor cores, TMA, L2 and DRAM work at the same time, so the slowest of them counts, and a
little of those that are nearly as slow. The constants were fitted to the times of all candidates on
an H100, with a foreign kernel before each call.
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
from .operands import Operand
from .tiling import STAGE_DEPTH_BYTES

Number = Expr | int

DRAM_BYTES_PER_NS = device.bandwidth(97)
HAS_GATE = gemm.activation >= "gelu"  # Every activation from that one on has an exponential.

_BYTE_PRODUCTS_PER_NS = device.per_ns(4096)  # An SM's multiply-adds, times an element's bytes.
_SHARED_BYTES_PER_NS = device.per_ns(320)
_L2_BYTES_PER_NS = device.sm_count * device.per_ns(34)
# TMA's cycles for a step, besides those for its lines.
_STEP_CYCLES = 116
# After so many steps, a block that loads slowly no longer finds its neighbours' operands in L2.
_STEPS_IN_COMPANY = 72
_REPACK_LAUNCH_NS = 1000


def usable_sms(cluster: Number, resident: Number = 1) -> Expr:
    """How many blocks run at once in clusters of that size, if an SM holds `resident` of them.

    A cluster lies within a GPC. An H100's 132 SMs took 39 clusters of 3, 30 of 4, 17 of 6 and 15
    of 8, with one block on each.
    """
    alone = select(cluster == 3, 89, select(cluster == 6, 78, 91))
    together = select(cluster == 4, 188, select(cluster == 6, 178, 182))
    percent = select(
        cluster <= 2, 100 * resident, select(resident == 1, alone, together * resident // 2)
    )
    return maximum(device.sm_count * percent // 100, 1)


def resident_blocks(tile: tuple[int, int], most: int, shared_bytes: Expr) -> Expr:
    """On one SM. The launch bounds promise `most`, but the smallest tiles need fewer registers."""
    fitting = device.shared_bytes_per_sm // (shared_bytes + 1024)
    limit = 3 if most == 2 and max(tile) <= 64 else most
    return define("sm_room", maximum(minimum(fitting, limit), 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Stream:
    """An operand on its way from DRAM to the blocks."""

    name: str
    extent: Expr  # m or n.
    matrix_bytes: Expr
    matrices: Number
    pitch: Expr  # In bytes.
    is_mn_major: Value
    tile_rows: int
    loaded_rows: Number  # Of those.
    # How many blocks share the loading of a tile's rows, and how many tiles of it a cluster has.
    sharers: Number
    cluster_tiles: Number
    has_narrow_boxes: bool = False  # If it is mn-major, a box takes only a part of each line.

    @property
    def patches(self) -> Expr:
        """The clusters along its extent."""
        tiles = ceil_div(self.extent, self.tile_rows)
        return define(f"{self.name}_clusters", ceil_div(tiles, self.cluster_tiles))

    @property
    def lines(self) -> Number:
        """Of 128 bytes, which one block asks for in a step."""
        return self.loaded_rows // self.sharers

    @property
    def outside_lines(self) -> Expr:
        """Those that the last tile fills with zeros. Among many tiles, that one matters less."""
        end = (self.patches * self.cluster_tiles - 1) * self.tile_rows + self.loaded_rows
        return minimum(maximum(end - self.extent, 0), self.lines) // select(self.patches > 2, 2, 1)

    @property
    def loading_cycles(self) -> Expr:
        """Of one step."""
        is_narrow = self.is_mn_major if self.has_narrow_boxes else 0
        return self.lines * (4 + 3 * self._misalignment + select(is_narrow, 5, 0)) // 8

    @property
    def crowding(self) -> Expr:
        """If it is mn-major and its rows are short: how many of them share 64 cache lines."""
        rows = 64 * 128 // maximum(self.pitch, 16)
        return select(self.is_mn_major, maximum(rows - 64, 0), 0)

    def requested_bytes(self, readers: Expr, abreast: Expr, apart: Expr) -> Expr:
        """From L2, by `readers` clusters. `abreast` run at once, and make `apart` requests.

        Of many requests for one whole line, some are merged on their way.
        """
        is_cut = self.is_mn_major & (self.extent > self.tile_rows) if self.has_narrow_boxes else 0
        percent = 100 + 22 * self._misalignment + select(is_cut, 60, 0)
        merging = select(self.has_whole_lines, 54 + apart, 55)
        times = readers * apart * (55 * percent) // (abreast * merging)
        return self.matrix_bytes * gemm.batch * times // 100

    def fetched_bytes(self, apart: Expr, passes_percent: Expr, between_bytes: Expr) -> Expr:
        """From DRAM. A later pass finds the less in L2, the more was read since the last one.

        Readers that drift apart, or sit in the other half of L2, also fetch some again.
        """
        missed = minimum(between_bytes * 100 // device.l2_bytes, 100)
        percent = 113 - 13 // apart + (passes_percent - 100) * missed // 100
        return self.matrix_bytes * self.matrices * percent // 100

    @property
    def has_whole_lines(self) -> Expr:
        return self.pitch % 128 == 0

    @property
    def _misalignment(self) -> Expr:
        """Rows that start on 32 bytes touch more halves of lines, and those on 16 more sectors."""
        degree = select(self.pitch % 64 == 0, 0, select(self.pitch % 32 == 0, 2, 3))
        return define(f"{self.name}_misalignment", degree)


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """A product's tiles, on blocks that each take `steps` steps through a ring of `stages`.

    The blocks take them column by column, within bands of `band` clusters of the first operand.
    """

    first: Stream
    second: Stream
    blocks: Expr  # A persistent block counts once for each of its tiles.
    cluster: Number
    resident: Number  # How many blocks fit on an SM.
    steps: Expr
    depth: int  # Of a step, along k.
    stages: Number
    stage_bytes: Number
    multiplying_ns: Number  # Of one step.
    band: Expr | None = None  # Without one, a column has all rows.

    @property
    def waves(self) -> Expr:
        """The blocks of the busiest SM."""
        return define("sm_blocks", ceil_div(self.blocks, usable_sms(self.cluster)))

    @property
    def rounds(self) -> Expr:
        """How many of those run one after another."""
        return define("sm_rounds", ceil_div(self.blocks, self._running))

    @property
    def _running(self) -> Expr:
        return define("running_blocks", usable_sms(self.cluster, self.resident))

    def terms(self, refill_ns: int, between_tiles_ns: Number) -> dict[str, Value]:
        """A released stage is full again after `refill_ns` and the time for its bytes."""
        first, second = self.first, self.second
        requested, fetched = self._traffic()
        memory = define("memory_ns", (fetched + _stored_bytes()) // DRAM_BYTES_PER_NS)
        refill = refill_ns + self.stage_bytes // 62
        overlapping = {
            "multiplying": self.waves * self.steps * self.multiplying_ns,
            # The more SMs multiply, the lower their clock.
            "power": self.blocks * self.steps * self.multiplying_ns // device.sm_count,
            "loading": self._loading_cycles() * 1000 // device.clock_mhz,
            "waiting": self.rounds * self.steps * refill // self.stages,
            "l2_traffic": requested // _L2_BYTES_PER_NS,
            "memory": memory,
        }
        times = {name: define(f"{name}_alone", time) for name, time in overlapping.items()}
        longest = define("longest_ns", maximum(1, *times.values()))
        # Each short row is a request of its own, and L2 answers those for one line in turn.
        crowding = first.crowding * second.patches + second.crowding * first.patches
        return {
            "launch": 2000,
            **_overlapped(times, longest),
            # While DRAM is the limit, it works on through these pauses.
            "between_tiles": between_tiles_ns * (100 - 80 * memory // longest) // 100,
            "last_stores": _stored_bytes() // (self.waves * 10000),
            "sharing": select(first.sharers * second.sharers > 1, 100, 0),
            "crowded_lines": self.steps * crowding // 128,
        }

    def _loading_cycles(self) -> Expr:
        """Of the busiest SM's TMA, which fills in zeros more slowly than it loads."""
        first, second = self.first, self.second
        steps = self.waves * self.steps
        outside = define("outside_lines", first.outside_lines + second.outside_lines)
        step = _STEP_CYCLES + first.loading_cycles + second.loading_cycles + outside // 2
        beyond_k = (first.lines + second.lines) * (self.depth - 1 - (gemm.k - 1) % self.depth)
        lagging = maximum(steps - _STEPS_IN_COMPANY, 0) * outside * 5 // 2
        return steps * step + self.waves * beyond_k * 9 // (2 * self.depth) + lagging

    def _traffic(self) -> tuple[Expr, Expr]:
        """The operands' bytes that leave L2, and those that leave DRAM."""
        first, second = self.first, self.second
        rows, columns = first.patches, second.patches
        band = rows if self.band is None else self.band
        # The clusters that run at once cover a rectangle of D.
        running = maximum(self._running // self.cluster, 1)
        height = define("wave_height", minimum(maximum(band, running // columns), rows, running))
        width = define("wave_width", minimum(ceil_div(running, height), columns))
        # Without clusters, two neighbouring SMs ask for the same lines, and L2 answers once.
        apart = select((self.cluster == 1) & second.has_whole_lines, ceil_div(height, 2), height)
        requested = first.requested_bytes(columns, width, width)
        requested += second.requested_bytes(rows, height, apart)

        passes = define(
            "first_passes", maximum(100 * columns * minimum(band, running) // running, 100)
        )
        between = first.matrix_bytes // rows * band + second.matrix_bytes * 100 // passes
        fetched = first.fetched_bytes(width, passes, between)
        passes = Expr("100") if self.band is None else 100 * rows // height
        between = second.matrix_bytes + first.matrix_bytes // rows * height
        return requested, fetched + second.fetched_bytes(apart, passes, between)


def _overlapped(times: dict[str, Expr], longest: Expr) -> dict[str, Value]:
    """Each one's share of about the cube root of the sum of their cubes.

    So a weight on a share does what that factor on the time itself would.
    """
    cubes = {}  # Divided by the square of the longest.
    for name, time in times.items():
        ratio = time * 256 // longest
        cubes[name] = define(f"{name}_cubed", time * ratio * ratio // 256**2)
    scale = define("overlap", 5 * 1024 * longest // (2 * longest + 3 * sum(cubes.values())))
    return {name: cube * scale // 1024 for name, cube in cubes.items()}


def _stored_bytes() -> Expr:
    """Rows that start inside a sector cost more to write."""
    size = size_of(gemm.type_d)
    outputs = gemm.m * gemm.n * select(gemm.sum_batch, 1, gemm.batch)
    return outputs * size * select(gemm.ldd * size % 32 == 0, 5, 8) // 5


def multiplying_ns(rows: int, columns: int, stage_bytes: Number, products: int = 1) -> Expr:
    """One step on one SM: the slower of the tensor cores and shared memory."""
    tensor = products * rows * columns * STAGE_DEPTH_BYTES // _BYTE_PRODUCTS_PER_NS
    # TMA writes the stage, and each warpgroup reads its 64 rows of A and all of B.
    read = products * rows // 64 * (64 + columns) * STAGE_DEPTH_BYTES
    return maximum(tensor, (stage_bytes + read) // _SHARED_BYTES_PER_NS)


def promotion_ns(rows: int, step_ns: Expr) -> Expr:
    """For 8-bit floats. A lone warpgroup leaves the tensor cores idle while it adds up a block."""
    return step_ns // 8 + (70 if rows == 64 else 0)


def grid_of(
    launch: Launch,
    *,
    blocks: Expr,
    cluster: Expr,
    resident: Number,
    steps: Expr,
    stages: Number,
    band: Expr | None = None,
) -> Grid:
    """For the kernels that share `Launch`."""
    tiling, element = launch.tiling, launch.element
    step_ns = multiplying_ns(
        *tiling.tile, launch.stage_bytes, len(element.products) // element.planes
    )
    if tiling.type == "f8":
        step_ns += promotion_ns(tiling.tile_m, step_ns)

    def stream(operand: Operand) -> Stream:
        is_a, source = operand is launch.a, operand.source
        return Stream(
            name=source.name,
            extent=source.extent,
            matrix_bytes=source.extent * gemm.k * (element.size * element.planes),
            matrices=operand.matrices,
            pitch=select(operand.is_repacked, operand.packed_pitch, source.leading * element.size),
            is_mn_major=operand.is_mn_major,
            tile_rows=tiling.tile_m if is_a else tiling.tile_n,
            loaded_rows=launch.a_rows if is_a else tiling.tile_n,
            sharers=launch.cluster_n if is_a else launch.cluster_m,
            cluster_tiles=launch.cluster_m if is_a else launch.cluster_n,
            has_narrow_boxes=not is_a and element.transposes and tiling.b_span < 128,
        )

    return Grid(
        first=stream(launch.a),
        second=stream(launch.b),
        blocks=blocks,
        cluster=cluster,
        resident=resident,
        steps=steps,
        depth=tiling.tile_k,
        stages=stages,
        stage_bytes=launch.stage_bytes,
        multiplying_ns=step_ns,
        band=band,
    )


def repack_ns(launch: Launch) -> Expr:
    """The copy is still in L2 when the product reads it, which makes up for a part of its time."""
    written = launch.a.packed_bytes + launch.b.packed_bytes
    return select(written > 0, _REPACK_LAUNCH_NS + 5 * written // (3 * DRAM_BYTES_PER_NS), 0)
