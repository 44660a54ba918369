"""GEMM's tile and main loop, with one operand gathered from a tensor."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from generator.expand import reject_unless

from ...products.ffma.tile import Copy, Operand, Sweep, Tile
from ...products.ffma.timetable import Chore, Event, Fetch, Multiply, timetable

# The offsets of copies take turns in these registers, since a copy is slow to read its own.
OFFSET_REGISTERS = 2


@dataclass(frozen=True)
class Gathered(Operand):
    """All of a thread's copies have one k, so it takes only one index apart for each stage."""

    @cached_property
    def sweep(self) -> Sweep:
        if self.k_major:
            return Sweep(self.extent, self.depth, self.width, self.threads)
        return Sweep(self.depth, self.extent, self.width, self.threads, self.threads // self.depth)

    @property
    def edge_predicates(self) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class GatheringTile(Tile):
    """`aligned` is about the gathered operand. The other moves in 16 bytes, unless turned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unless(
            all(copy.k == 0 for copy in self.gathered.copies),
            "the threads must cover a stage's k at once",
        )

    @cached_property
    def a(self) -> Operand:
        if self.transpose_a:
            return Operand("a", self.m, self.k, False, False, 4, self.threads, 0)
        return Gathered("a", self.m, self.k, True, False, self._width, self.threads, 0)

    @cached_property
    def b(self) -> Operand:
        turned, start = self.transpose_b, self.a.size
        if self.transpose_a:
            return Gathered("b", self.n, self.k, False, False, self._width, self.threads, start)
        return Operand("b", self.n, self.k, turned, turned, 1 if turned else 4, self.threads, start)

    @property
    def _width(self) -> int:
        return 4 if self.aligned else 1

    @property
    def gathered(self) -> Operand:
        return self.b if self.transpose_a else self.a

    @property
    def plain(self) -> Operand:
        return self.a if self.transpose_a else self.b

    @property
    def least_registers(self) -> int:
        places, moving, quotients = len(self.gathered.copies), 3, 4
        return super().least_registers + places + moving + quotients + OFFSET_REGISTERS


@dataclass(frozen=True)
class Gathering:
    """One instruction of gather.sass.j2, about a quotient or a copy."""

    kind: str
    index: int = 0
    copy: Copy | None = None


def splitting() -> list[Gathering]:
    """The instructions that split an index into a byte offset and packed coordinates."""
    kinds = ("multiply_inverse", "shift", "weigh_offset", "weigh_place")
    return [Gathering(kind, i) for i in range(4) for kind in (kinds if i else kinds[2:])]


def gathering(tile: GatheringTile) -> list[Gathering]:
    """One stage's copies."""
    events = splitting()
    for index, copy in enumerate(tile.gathered.copies):
        in_turn = replace(copy, offset_register=index % OFFSET_REGISTERS, global_offset=0)
        kinds = ("add_places", "mirror", "test", "add_offsets", "gather")
        events += [Gathering(kind, index, in_turn) for kind in kinds]
    return [*events, Gathering("move_on")]


def gathering_timetable(tile: GatheringTile) -> list[Event | Gathering]:
    """GEMM's, with the gathering spread evenly between its FFMAs before the copies' commit."""
    name = tile.gathered.name
    events = [
        event
        for event in timetable(tile)
        if event != Chore(f"advance_{name}")
        and not (isinstance(event, Fetch) and event.copy.operand == name)
    ]
    gaps = [
        index
        for index, pair in enumerate(pairwise(events[: events.index(Chore("commit"))]), 1)
        if all(isinstance(event, Multiply) for event in pair)
    ]
    added = gathering(tile)
    # A predicate is ready 13 cycles after its test, which is two events before its copy.
    spacing = min(8, len(gaps) // len(added))
    reject_unless(spacing >= 2, "a stage has too few products to hide its copies")
    merged: list[Event | Gathering] = list(events)
    for index, event in reversed(list(zip(gaps[::spacing], added, strict=False))):
        merged.insert(index, event)
    return merged
