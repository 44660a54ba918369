"""Statistics over contiguous rows, each held in the registers of a team of threads."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Family,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    define,
    device,
    f32,
    maximum,
    minimum,
    ptr,
    reject_unless,
    round_up,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Norm as op
from ..shared import problem
from ..shared.finish import in_phases, parameter_sums
from ..shared.problem import PACKET_BYTES, array, clamp, packet, power_of_two

_CLUSTER = 8
_INSTRUCTIONS = 600  # Of a thread for a row, however few of its registers that fills.
_EDGE_INSTRUCTIONS = 150


@dataclass(frozen=True)
class Rows(Family):
    softmax: bool
    backward: bool
    ragged: bool = False  # A softmax's rows may start anywhere in a packet.

    @property
    def name(self) -> str:
        kind = "_softmax" * self.softmax + "_ragged" * self.ragged
        return f"norm_rows{kind}_{'backward' if self.backward else 'forward'}"

    @property
    def is_persistent(self) -> bool:
        return self.backward and not self.softmax

    @property
    def elements(self) -> int:
        """Of a thread. A norm's gradient keeps four numbers for each."""
        return 24 if self.is_persistent else 32

    @property
    def most_threads(self) -> int:
        """Of a block. In a norm's gradient they take all the registers of an SM."""
        return 384 if self.is_persistent else 512

    def variant(self) -> Variant:
        reject_unless(self.softmax or not self.ragged, "only a softmax's rows may be ragged")
        largest_team = Knob("largest_team", [self.most_threads, 32])
        threads = Knob("threads", [384, 128] if self.is_persistent else [128, 256])
        needed = define("needed", ceil_div(op.c, self.elements))
        is_cut = define("is_cut", needed > largest_team)
        fits_cluster = (device.compute_capability >= 90) & (needed <= _CLUSTER * largest_team)
        is_cluster = define("is_cluster", is_cut & fits_cluster & int(self.softmax))
        pieces = power_of_two(ceil_div(needed, minimum(largest_team, 128)))
        cuts = select(
            is_cluster,
            minimum(pieces, _CLUSTER),
            ceil_div(needed, minimum(largest_team, self.most_threads // 2)),
        )
        length = define("length", select(is_cut, round_up(ceil_div(op.c, cuts), 16), op.c))
        segments = define("segments", ceil_div(op.c, length))

        # Two threads fill a sector. At a ragged end, each element takes a thread.
        fewest = packet if self.ragged else minimum(length // packet, 2)
        members = maximum(ceil_div(length, self.elements), fewest)
        team = define("team", select(members > 32, round_up(members, 32), power_of_two(members)))
        teams = define("teams", select(is_cluster, 1, maximum(threads // team, 1)))
        groups = row_groups = define("row_groups", ceil_div(op.sets, teams))
        if self.is_persistent:
            resident = device.sm_count * (self.most_threads // (team * teams))
            turns = define("turns", ceil_div(row_groups, maximum(resident // segments, 1)))
            groups = define("groups_at_once", ceil_div(row_groups, turns))
            sums, add_sums = parameter_sums(groups)
            template, own = "norm/rows/gradient.cu", _gradient_arguments(sums, groups, turns)
        elif self.softmax:
            template, own = "norm/rows/softmax.cu", _softmax_arguments(is_cluster)
        else:
            template, own = "norm/rows/forward.cu", _forward_arguments()

        kernel = problem.kernel(
            self.name,
            template,
            ELEMENTS=self.elements,
            THREADS=self.most_threads,
            CLUSTER=_CLUSTER,
            IS_FORWARD=not self.backward,
            IS_RAGGED=self.ragged,
        )

        def launch(phase: Arguments, when: Value) -> Step:
            sizes = {"columns": u32(op.c), "length": u32(length)}
            return Step(
                kernel=kernel,
                when=when,
                grid=[groups * segments],
                block=[team, teams],
                cluster=[select(is_cluster, segments, 1)],
                dependent=1,
                arguments={"rows": {"phase": phase, "segments": divisor(segments), **sizes}, **own},
            )

        has_phases = is_cut & ~is_cluster
        steps = in_phases(launch, has_phases, segments, length)
        reads = 1 + has_phases
        instructions = _INSTRUCTIONS + _EDGE_INSTRUCTIONS * self.ragged
        issue = problem.issue_ns(op.sets * segments * team * instructions)
        return Variant(
            name=self.name,
            tile={"n": 4, "c": 131 if self.ragged else 128},
            requires=self._requirements(row_groups * segments, op.c - (segments - 1) * length),
            cost={
                "launch": problem.LAUNCH_NS * (2 * reads - 1) + clamp(segments, 1, _CLUSTER),
                "memory": maximum(problem.memory_ns(reads), issue),
            },
            steps=[*steps, add_sums] if self.is_persistent else steps,
        )

    def _requirements(self, blocks: Expr, last_length: Expr) -> list[tuple[Value, str]]:
        modes = "softmax or log_softmax" if self.softmax else "layer or rms"
        direction = "backward" if self.backward else "forward"
        is_aligned = minimum(op.gain.alignment, op.bias.alignment) >= PACKET_BYTES
        whole = [(op.c % packet == 0, f"a row must be a multiple of {PACKET_BYTES} bytes")]
        ragged = [
            (op.c % packet != 0, f"a row must be no multiple of {PACKET_BYTES} bytes"),
            (last_length >= 2 * packet, f"each part of a row must have {2 * PACKET_BYTES} bytes"),
        ]
        return [
            (op.pass_ == direction, f"the pass must be {direction}"),
            (
                problem.is_over_channels & (op.is_softmax == int(self.softmax)),
                f"the mode must be {modes}",
            ),
            (problem.inner == 1, "the channels must be contiguous"),
            *(ragged if self.ragged else whole),
            (problem.is_aligned & is_aligned, f"pointers must be multiples of {PACKET_BYTES}"),
            (op.is_softmax | (op.statistics_type == "f32"), "the statistics must be f32"),
            (op.gain.is_used | ~op.bias.is_used, "a bias must come with a gain"),
            (blocks < 2**31, "the tensor must take under 2^31 blocks"),
        ]


def _forward_arguments() -> Arguments:
    return {
        **{each.name: array(each) for each in (op.x, op.y, op.gain, op.bias)},
        "mean": ptr(op.mean),
        "rstd": ptr(op.rstd),
        "epsilon": f32(op.epsilon),
        "is_centered": u32(problem.is_centered),
    }


def _gradient_arguments(sums: Arguments, groups: Expr, turns: Expr) -> Arguments:
    return {
        "x": problem.either(op.x.is_used, op.x, op.dy),  # dbias alone does without x.
        **{each.name: array(each) for each in (op.dy, op.dx, op.gain)},
        "mean": ptr(op.saved_mean),
        "rstd": ptr(op.saved_rstd),
        "sums": sums,
        "groups": u32(groups),
        "turns": u32(turns),
        "ahead": u32(Knob("ahead", [1, 0, 2])),
        "is_eager": u32(Knob("eager", [1, 0])),
        "is_centered": u32(problem.is_centered),
    }


def _softmax_arguments(is_cluster: Expr) -> Arguments:
    return {
        "input": problem.either(op.is_forward, op.x, op.forward_y),
        "dy": array(op.dy),
        "result": problem.either(op.is_forward, op.y, op.dx),
        "is_log": u32(problem.is_log),
        "is_cluster": u32(is_cluster),
    }
