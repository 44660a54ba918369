"""The launch of finish.cu, and the three launches of rows that are cut into segments."""

from collections.abc import Callable
from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Step,
    Value,
    ceil_div,
    define,
    maximum,
    null,
    ptr,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Norm as op
from . import problem
from .problem import NO_PAIRS, Pairs, array, clamp, power_of_two

_THREADS = 256
_AT_ONCE = 16  # The terms of dgain that a thread has in flight.


@dataclass(frozen=True, eq=False, kw_only=True)
class Finish:
    """`parts` has a pair for each of `part_count` parts of each column. `spread` neighbouring
    columns belong to one channel, and `set_channels` channels to one set."""

    name: str
    parts: Pairs
    part_count: Expr
    # To merge sets: a column's elements and a part's, and one of the two places for the results.
    merges: Value = 0
    size: Value = 0
    part_size: Value = 0
    totals: Pairs | None = None
    coefficients: Value | None = None
    set_channels: Expr | int = 1
    spread: Expr | int = 1
    # To add up dgain and dbias: the images that have columns of their own.
    adds: Value = 0
    images: Expr | int = 1

    def step(self) -> Step:
        run = self.set_channels * self.spread
        has_parts = ~op.is_frozen & self.merges
        entries = define(f"{self.name}_entries", select(has_parts, self.part_count * run, 0))
        team = define(f"{self.name}_team", clamp(power_of_two(ceil_div(entries, 2)), 1, 1024))
        teams = maximum(_THREADS // team, 1)
        set_blocks = select(self.merges, ceil_div(op.sets, teams), 0)

        terms = self.part_count * self.images * self.spread
        # Where channels are neighbours, a block takes at least a sector of them.
        most_slices = team * teams // select(self.spread == 1, 8, 1)
        slices = define(
            f"{self.name}_slices", clamp(power_of_two(ceil_div(terms, _AT_ONCE)), 1, most_slices)
        )
        width = team * teams // slices
        strips = ceil_div(op.c, width)
        outputs = select(self.adds, op.dgain.is_used + op.dbias.is_used, 0)

        is_whole = int(self.coefficients is not None)
        merge_trips = 2 * ceil_div(entries, team) + ceil_div(self.set_channels, team)
        return Step(
            kernel=problem.kernel("norm_finish", "norm/shared/finish.cu", AT_ONCE=_AT_ONCE),
            grid=[set_blocks + outputs * strips],
            block=[team, teams],
            dependent=1,
            arguments={
                "sets": {
                    "parts": self.parts.argument(),
                    "totals": self.totals.argument() if self.totals else NO_PAIRS,
                    "run": divisor(run),
                    "count": u32(op.sets),
                    "blocks": u32(set_blocks),
                    "entries": u32(entries),
                    "size": u32(self.size),
                    "part_size": u32(self.part_size),
                },
                "parameters": {
                    "parts": self.parts.argument(),
                    "dbias": array(op.dbias),
                    "dgain": array(op.dgain),
                    "entries": u32(terms),
                    "width": u32(width),
                    "strips": u32(strips),
                },
                "spread": divisor(self.spread),
                "sets_per_image": divisor(op.c // self.set_channels),
                "channels": u32(op.c),
                "set_channels": u32(self.set_channels),
                "coefficients": ptr(null if self.coefficients is None else self.coefficients),
                "gain": array(op.gain, is_whole),
                "bias": array(op.bias),
                "running": problem.RUNNING,
                "given": problem.STATISTICS_IN,
                "statistics": problem.STATISTICS_OUT,
                "is_forward": u32(op.is_forward),
                "is_softmax": u32(op.is_softmax),
                "is_centered": u32(problem.is_centered),
                "trips": u32(3 + maximum(merge_trips, ceil_div(terms, slices * _AT_ONCE))),
            },
        )


def in_phases(
    launch: Callable[[Arguments, Value], Step], is_cut: Value, segments: Expr, length: Value
) -> list[Step]:
    """`launch` takes a Phase of statistics.cuh, and whether the step runs."""
    is_cut = define("has_phases", is_cut & (op.is_forward | ~op.parameters_only))
    parts = Pairs("parts", segments * op.sets, (is_cut, is_cut))
    totals = Pairs("totals", op.sets, (is_cut, is_cut))
    merge = Finish(
        name="merge",
        parts=parts,
        part_count=segments,
        merges=is_cut,
        size=op.c,
        part_size=length,
        totals=totals,
    )
    return [
        launch({"parts": parts.argument(), "totals": NO_PAIRS, "rows": u32(op.sets)}, is_cut),
        merge.step(),
        launch({"parts": NO_PAIRS, "totals": totals.argument(), "rows": u32(op.sets)}, 1),
    ]


def parameter_sums(blocks: Expr) -> tuple[Arguments, Step]:
    """Where each of so many blocks leaves its dbias and dgain, and the step that adds them up."""
    parts = Pairs("sums", blocks * op.c, (op.dbias.is_used, op.dgain.is_used))
    return parts.argument(), Finish(name="add", parts=parts, part_count=blocks, adds=1).step()
