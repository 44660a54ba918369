"""How a block's tile is dealt out to threads and laid out in shared memory."""

from dataclasses import dataclass, field
from functools import cached_property

from generator.expand import Chip, reject_unless

WORD = 4  # Bytes in an element.
SPARE_PREDICATES = 5  # The main loop takes the other two.
HOPPER = Chip.of("sm_90")
PORTABLE_CHIPS = [chip for chip in Chip.all() if chip.capability <= HOPPER.capability]


def is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0


@dataclass(frozen=True)
class Sweep:
    """Threads passing over `lines` runs of `run` elements, taking `width` elements at a time."""

    lines: int
    run: int
    width: int
    threads: int
    most_across: int = 1024

    @property
    def across(self) -> int:
        """Threads side by side on one line: a power of two, so that a mask places a thread."""
        pieces = self.run // self.width
        return min(pieces & -pieces, self.threads, self.most_across)

    @property
    def down(self) -> int:
        return self.threads // self.across

    @property
    def line_steps(self) -> range:
        """The lines that a thread visits, counted from its first."""
        return range(0, self.lines, self.down)

    @property
    def run_steps(self) -> range:
        """The elements of a line that a thread visits, counted from its first."""
        return range(0, self.run, self.across * self.width)


@dataclass(frozen=True)
class Copy:
    """One asynchronous copy that a thread makes for each stage."""

    operand: str
    width: int
    offset_register: int
    global_offset: int  # Bytes beyond that register.
    shared_offset: int  # Bytes beyond the thread's first copy.
    k: int  # Beyond the thread's first k.
    inside: str = ""  # The predicate that says whether it lies before the end of its line.

    @property
    def conditions(self) -> tuple[int, str]:
        return self.k, self.inside


@dataclass(frozen=True)
class Operand:
    """The way of A or B from global memory into a stage."""

    name: str
    extent: int  # The tile's m or n.
    depth: int  # Its k.
    k_major: bool  # In global memory, k is the contiguous axis.
    transposed: bool  # The copies turn it, which only copies of one element can do.
    width: int
    threads: int
    start: int  # Bytes into the stage.

    @cached_property
    def sweep(self) -> Sweep:
        lines, run = (self.extent, self.depth) if self.k_major else (self.depth, self.extent)
        # A warp that turns 4 lines of 8 elements writes to 32 different banks.
        return Sweep(lines, run, self.width, self.threads, 8 if self.transposed else self.threads)

    @property
    def shared_k_major(self) -> bool:
        return self.k_major and not self.transposed

    @property
    def pitch(self) -> int:
        """Bytes between lines in shared memory. The padding moves each line on by four banks."""
        run = self.depth if self.shared_k_major else self.extent
        return (run + 4 * self.k_major) * WORD

    @property
    def size(self) -> int:
        return self.pitch * (self.extent if self.shared_k_major else self.depth)

    def shared_offset(self, index: int, k: int) -> int:
        line, element = (index, k) if self.shared_k_major else (k, index)
        return line * self.pitch + element * WORD

    def swept_offset(self, line: int, element: int) -> int:
        """The shared offset of an element that is given by its place in global memory."""
        return self.shared_offset(*((line, element) if self.k_major else (element, line)))

    @cached_property
    def copies(self) -> list[Copy]:
        """A copy along k differs from its neighbour by an immediate offset."""
        runs = self.sweep.run_steps
        return [
            Copy(
                self.name,
                self.width,
                offset_register=i if self.k_major else i * len(runs) + j,
                global_offset=element * WORD if self.k_major else 0,
                shared_offset=self.swept_offset(line, element),
                k=element if self.k_major else line,
                inside="" if self.k_major else f"{self.name}_inside_{j}",
            )
            for i, line in enumerate(self.sweep.line_steps)
            for j, element in enumerate(runs)
        ]

    @property
    def offset_registers(self) -> int:
        return self.copies[-1].offset_register + 1

    @property
    def edge_predicates(self) -> int:
        return 0 if self.k_major else len(self.sweep.run_steps)


@dataclass(frozen=True, kw_only=True)
class Tile:
    """A block computes m by n sums, k terms a stage, and each of its threads `rows` by `columns`.

    With several slices, that many groups of warps each hold the whole tile and take their share of
    every stage's k. This fills an SM from a small tile with no traffic between blocks.
    """

    m: int
    n: int
    k: int
    rows: int
    columns: int
    slices: int
    stages: int
    transpose_a: bool
    transpose_b: bool
    aligned: bool
    portable: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        reject_unless(
            min(self.m, self.n, self.k, self.rows, self.columns, self.slices) > 0,
            "sizes must be positive",
        )
        reject_unless(
            self.rows % 4 == 0 and self.columns % 4 == 0,
            "a thread's rows and columns must be multiples of 4",
        )
        reject_unless(self.n % 32 == 0, "the tile's n must be a multiple of 32")
        reject_unless(
            self.m % (self.lanes_m * self.rows) == 0
            and self.n % (self.lanes_n * self.columns) == 0
            and is_power_of_two(self.threads),
            "the tile must divide among a power of two of warps, each 4 by 8 or 8 by 4 threads",
        )
        reject_unless(
            self.k >= 8 and is_power_of_two(self.k) and self.k % (4 * self.slices) == 0,
            "the tile's k must be a power of two, at least 8, and at least 4 for each slice",
        )
        reject_unless(self.stages >= 2, "the pipeline needs at least 2 stages")
        for sweep in (self.a.sweep, self.b.sweep, self.output(4), self.output(1)):
            reject_unless(
                sweep.lines % sweep.down == 0,
                f"{sweep.lines} lines of {sweep.run} elements do not divide evenly among "
                f"{self.threads} threads",
            )
        reject_unless(
            self.a.edge_predicates + self.b.edge_predicates <= SPARE_PREDICATES,
            f"a thread would copy from over {SPARE_PREDICATES} places along m and n",
        )
        reject_unless(self.resident > 0, "a block does not fit an SM's registers or shared memory")

    @property
    def description(self) -> str:
        """The end of a variant's name."""
        return (
            f"{self.m}x{self.n}x{self.k}_{self.rows}x{self.columns}x{self.slices}"
            f"_s{self.stages}_a{16 if self.aligned else 4}{'_portable' * self.portable}"
        )

    @property
    def target(self) -> str:
        return PORTABLE_CHIPS[0].name if self.portable else "sm_90a"

    @property
    def chip(self) -> Chip:
        """The chip with the least shared memory among those that the tile is built for."""
        chips = PORTABLE_CHIPS if self.portable else [HOPPER]
        return min(chips, key=lambda chip: chip.shared_bytes_per_sm)

    @property
    def lanes_n(self) -> int:
        return 8 if self.n % (8 * self.columns) == 0 else 4

    @property
    def lanes_m(self) -> int:
        return 32 // self.lanes_n

    @property
    def warps_m(self) -> int:
        return self.m // (self.lanes_m * self.rows)

    @property
    def warps_n(self) -> int:
        return self.n // (self.lanes_n * self.columns)

    @property
    def threads(self) -> int:
        return 32 * self.warps_m * self.warps_n * self.slices

    @property
    def steps(self) -> int:
        """Outer products that a thread takes from each stage."""
        return self.k // self.slices

    @cached_property
    def a(self) -> Operand:
        """A keeps its orientation, so an aligned A always moves 16 bytes at a time."""
        width = 4 if self.aligned else 1
        return Operand("a", self.m, self.k, not self.transpose_a, False, width, self.threads, 0)

    @cached_property
    def b(self) -> Operand:
        """B always lies along n: with both along k, half the FFMAs would have a bank conflict."""
        turned = self.transpose_b
        width = 4 if self.aligned and not turned else 1
        return Operand("b", self.n, self.k, turned, turned, width, self.threads, self.a.size)

    @property
    def operands(self) -> tuple[Operand, Operand]:
        return self.a, self.b

    @property
    def stage_bytes(self) -> int:
        return self.a.size + self.b.size

    @property
    def lane_rows(self) -> int:
        """Adjacent rows that a thread owns. Interleaving spreads a k-major A over the banks."""
        return 1 if self.a.shared_k_major else 4

    def row(self, index: int) -> int:
        """A thread's row, counted from its first."""
        group, within = divmod(index, self.lane_rows)
        return group * self.lane_rows * self.lanes_m + within

    def column(self, index: int) -> int:
        return index // 4 * 4 * self.lanes_n + index % 4

    def sum_register(self, row: int, column: int) -> int:
        """Columns swap in pairs, which puts each sum in the other register bank from its B."""
        return row * self.columns + (column ^ 1)

    @property
    def staging_pitch(self) -> int:
        """Bytes between rows of staged sums, such that neighbouring threads are 16 banks apart."""
        return (self.n + 16 // self.lane_rows) * WORD

    def output(self, width: int) -> Sweep:
        return Sweep(self.m, self.n, width, self.threads, 32)

    def output_rows(self, width: int) -> int:
        """Rows that a thread finishes at once."""
        visits = len(self.output(width).line_steps)
        return min(visits & -visits, 4, max(1, 16 // self.slices))

    @property
    def shared_bytes(self) -> int:
        return max(self.stages * self.stage_bytes, self.slices * self.m * self.staging_pitch)

    @property
    def a_registers(self) -> int:
        """Four steps of a k-major A, or two of the other kind."""
        return self.rows * (4 if self.a.shared_k_major else 2)

    @property
    def least_registers(self) -> int:
        fragments = self.a_registers + 2 * self.columns
        offsets = self.a.offset_registers + self.b.offset_registers
        addresses, counter, reserved = 7, 1, 2
        return self.rows * self.columns + fragments + offsets + addresses + counter + reserved

    @property
    def resident(self) -> int:
        """Blocks that an SM holds at once, up to the 16 warps beyond which nothing is gained."""
        if self.least_registers > 255:
            return 0
        chip = self.chip
        warps = 4 * (chip.registers_per_sm // 4 // (32 * (-(-self.least_registers // 8) * 8)))
        by_shared = chip.shared_bytes_per_sm // (self.shared_bytes + chip.reserved_shared_bytes)
        return min(min(warps, 16) * 32 // self.threads, by_shared)

    @property
    def max_registers(self) -> int:
        warps_per_scheduler = -(-self.resident * self.threads // 128)
        return min(255, self.chip.registers_per_sm // 128 // warps_per_scheduler // 8 * 8)
