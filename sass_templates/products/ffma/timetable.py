"""The order of the main loop: a stream of FFMAs, and where everything else goes between them."""

from collections import defaultdict
from dataclasses import dataclass

from .tile import Copy, Tile


@dataclass(frozen=True)
class Multiply:
    sum: int
    a: int
    b: int
    kind: str = "multiply"


@dataclass(frozen=True)
class Read:
    """Four fragment registers, from shared memory."""

    operand: str
    register: int
    offset: int
    kind: str = "read"


@dataclass(frozen=True)
class Fetch:
    copy: Copy
    kind: str = "fetch"


@dataclass(frozen=True)
class Chore:
    """Bookkeeping, which main_loop.sass.j2 spells out."""

    kind: str


Event = Multiply | Read | Fetch | Chore


def reads(tile: Tile, step: int) -> list[Read]:
    """What a step needs from shared memory and earlier steps have not read."""
    a, b = tile.operands
    of_b = [
        Read("b", step % 2 * tile.columns + j, b.shared_offset(tile.column(j), step))
        for j in range(0, tile.columns, 4)
    ]
    if not a.shared_k_major:
        rows = [(i, step % 2 * tile.rows + i) for i in range(0, tile.rows, 4)]
    else:
        rows = [(i, 4 * i) for i in range(tile.rows) if step % 4 == 0]
    return of_b + [Read("a", to, a.shared_offset(tile.row(i), step)) for i, to in rows]


def multiplies(tile: Tile, step: int) -> list[Multiply]:
    """An outer product in zigzag order, so that each FFMA reuses an operand of the one before.

    Along a row A is reused, and B and the sum lie in different banks. At a turn B is reused, so the
    turn comes at a column whose sum is not in the bank of the next A.
    """
    columns = list(range(tile.columns))
    if tile.a.shared_k_major:
        a_registers = [4 * i + step % 4 for i in range(tile.rows)]
        # Every A of this step is in one bank, so both ends of a row must suit it.
        end = 0 if step % 2 else tile.columns - 2
        columns[end], columns[end + 1] = columns[end + 1], columns[end]
    else:
        a_registers = [step % 2 * tile.rows + i for i in range(tile.rows)]
    return [
        Multiply(tile.sum_register(i, j), a, step % 2 * tile.columns + j)
        for i, a in enumerate(a_registers)
        for j in (reversed(columns) if i % 2 else columns)
    ]


def timetable(tile: Tile) -> list[Event]:
    """One pass of the loop, which uses up one stage.

    Each step reads the next one's fragments. So the barrier comes before the last step, which
    reads from the next stage, and the copies that refill the stage before come ahead of it.
    """
    length = tile.rows * tile.columns
    barrier = (tile.steps - 1) * length - 1
    after: defaultdict[int, list[Event]] = defaultdict(list)

    def place(event: Event, position: int) -> None:
        """Keeps events apart where there is room: back to back, they would cost a stall."""
        free = (p for p in range(position, position + 4) if not after[p] and not after[p - 1])
        after[min(next(free, position), tile.steps * length - 1)].append(event)

    after[barrier].append(Chore("barrier"))
    for step in range(tile.steps):
        start = step * length
        for index, read in enumerate(reads(tile, (step + 1) % tile.steps)):
            if read.operand == "a" and tile.a.shared_k_major:
                # A k-major row has no second buffer: it is read again right after its last use.
                after[start + (read.register // 4 + 1) * tile.columns - 1].append(read)
            else:
                # A memory instruction must keep six cycles behind the barrier.
                delay = 5 if start == barrier + 1 else 0
                place(read, start + delay + index * max(2, length // 16))

    copies = tile.a.copies + tile.b.copies
    first, last = length // 2, barrier - length // 2
    for index, copy in enumerate(copies):
        place(Fetch(copy), first + index * (last - first) // len(copies))

    for kind, position in (
        ("step_stage", 4),
        ("test_stage", length),
        ("commit", last + 4),
        ("turn_stage", barrier - length // 3),
        ("count", barrier - length // 4),
        ("advance_a", barrier + length // 4),
        ("advance_b", barrier + length // 4 + 4),
        ("test_more", barrier + length // 4 + 8),
        ("test_fetch", barrier + length // 2),
        ("aim_a", barrier + length // 2 + 4),
        ("aim_b", barrier + length // 2 + 8),
    ):
        place(Chore(kind), position)

    stream = (multiply for step in range(tile.steps) for multiply in multiplies(tile, step))
    return [event for index, multiply in enumerate(stream) for event in (multiply, *after[index])]
