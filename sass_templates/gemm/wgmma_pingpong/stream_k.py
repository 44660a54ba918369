"""The host's half of stream_k.cuh and partial_sums.cuh."""

from generator.expand import (
    Arguments,
    Expr,
    Kernel,
    Step,
    Value,
    Workspace,
    ceil_div,
    define,
    gemm,
    i32,
    maximum,
    minimum,
    ptr,
    select,
    u32,
)

_WARPS = 8  # The most that have rows of one tile.
_CLEARING_THREADS = 256
# Estimates: saving a tile's sums lasts about as long as so many of its steps, and so does adding
# them to another's.
_SAVING_STEPS = 3


def _most_spans(steps: Expr) -> Expr:
    """One block adds up all spans of a tile, so short ones cost more than they gain."""
    return minimum(2 + steps // 32, 8)


class StreamK:
    """Shares the steps of the patches that do not fill a wave among all clusters."""

    def __init__(self, patches: Expr, steps: Expr, sharers: Expr, tile: tuple[int, int]) -> None:
        self.steps, self.tile = steps, tile
        self.clusters = clusters = define("clusters", maximum(gemm.sm_count // sharers, 1))
        self.waves = define("whole_waves", patches // clusters)
        self.has_rest = patches % clusters != 0
        self.shared = shared = define("shared_patches", maximum(patches % clusters, 1))
        self.parts = parts = define("parts", minimum(clusters // shared, _most_spans(steps)))
        self.helpers = helpers = define("helpers", maximum(clusters - parts * shared, 1))
        self.rounds = rounds = define("rounds", shared // helpers)
        cut_patches = define("cut_patches", shared % helpers)
        most_cuts = minimum(helpers // maximum(cut_patches, 1), _most_spans(steps // (parts + 1)))
        self.cuts = cuts = define("cuts", select(cut_patches > 0, most_cuts, 1))

        # The helpers should have saved their last sums when the heads end.
        last_round = minimum(cut_patches, 1)
        spare_steps = maximum(steps - parts * (rounds + last_round) * _SAVING_STEPS, 0)
        cut_steps = spare_steps // (cuts + parts * (rounds * cuts + last_round))
        has_helpers = (parts == clusters // shared) & (clusters % shared != 0)
        self.cut_steps = define("cut_steps", select(has_helpers, cut_steps, 0))
        self.tail = define("tail", self.cut_steps * cuts)
        self.part_steps = define("part_steps", ceil_div(steps - self.tail, parts))

        tails = select(self.tail > 0, shared + cut_patches * (cuts - 1), 0)
        spans = shared * parts + tails
        self.saved = Workspace("saved", spans * sharers * (4 * tile[0] * tile[1]))
        self.counters = shared * sharers * _WARPS
        self.arrivals = Workspace("arrivals", 4 * self.counters)

    @property
    def longest(self) -> Expr:
        """The steps of the busiest cluster."""
        return self.waves * self.steps + self.part_steps

    def requires(self) -> list[tuple[Value, str]]:
        return [
            (self.has_rest & (self.part_steps < self.steps), "there is nothing to split"),
            # A smaller operand leaves part of each stage unwritten, whose sums would be saved.
            ((gemm.m >= self.tile[0]) & (gemm.n >= self.tile[1]), "D must hold a whole tile"),
        ]

    def cost(self, step_ns: Expr) -> Expr:
        """Of the extra launch, and of the saving and adding that follow the last step."""
        passes = select(self.parts > 1, self.parts, 0) + minimum(self.tail, 1)
        return 1000 + passes * _SAVING_STEPS * step_ns

    def clearing_step(self) -> Step:
        template = "gemm/wgmma_pingpong/clear_arrivals.cu"
        return Step(
            kernel=Kernel("gemm_clear_arrivals", template, "sm_90a"),
            grid=[ceil_div(self.counters, _CLEARING_THREADS)],
            block=[_CLEARING_THREADS],
            dependent=1,
            arguments={"arrivals": ptr(self.arrivals), "count": u32(self.counters)},
        )

    def arguments(self) -> Arguments:
        return {
            "stream_k": {
                "clusters": u32(self.clusters),
                "waves": u32(self.waves),
                "whole": u32(self.waves * self.clusters),
                "shared": u32(self.shared),
                "head": i32(self.steps - self.tail),
                "tail": i32(self.tail),
                "part_steps": i32(self.part_steps),
                "cut_steps": i32(self.cut_steps),
                "parts": u32(self.parts),
                "helpers": u32(self.helpers),
                "rounds": u32(self.rounds),
                "uncut": u32(self.rounds * self.helpers),
                "cuts": u32(self.cuts),
            },
            "saved": ptr(self.saved),
            "arrivals": ptr(self.arrivals),
        }
