"""Statistics over the channels in any layout and alignment, with tiles in shared memory."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Family,
    Knob,
    Step,
    Value,
    Variant,
    ceil_div,
    ceil_log2,
    define,
    device,
    f32,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
    u32,
)

from ...common.divisor import divisor
from ..operation import Norm as op
from ..shared import problem
from ..shared.finish import in_phases, parameter_sums
from ..shared.problem import array, clamp, inner, outer, power_of_two

_THREADS = 256
_BLOCKS = 4  # On an SM, as far as registers go.
_NARROWEST_STRIP = 32
_RESERVED_BYTES = 1536  # The shared memory of a block beside its dynamic part.


@dataclass(frozen=True)
class Staged(Family):
    backward: bool

    def variant(self) -> Variant:
        direction = "backward" if self.backward else "forward"
        name = f"norm_staged_{direction}"
        # The elements of a tile.
        capacity = Knob("capacity", [4096, 2048, 512] if self.backward else [8192, 4096, 512])
        is_strip = define("is_strip", (inner > 2 * _NARROWEST_STRIP) & (op.c * inner > capacity))
        widest = power_of_two(capacity // op.c + 1) // 2
        width = define("width", select(is_strip, maximum(widest, _NARROWEST_STRIP), inner))
        length = define("length", ceil_div(op.c, ceil_div(op.c, capacity // width)))
        segments = define("segments", ceil_div(op.c, length))
        team = define("team", power_of_two(ceil_div(length * _THREADS, capacity)))
        teams = _THREADS // team
        # Plain rows come in whole rounds of the teams. Few of them are spread over the SMs.
        unit = select(inner == 1, teams, 1)
        rounds = minimum(capacity // (op.c * inner * unit), outer // (unit * device.sm_count))
        images = define("images", select(segments > 1, 1, maximum(rounds, 1) * unit))
        strips = define("strips", ceil_div(inner, width))
        tiles = define("tiles", ceil_div(outer, images) * strips)

        pitch = define("pitch", width + 4 * is_strip)  # A team's columns lie in different banks.
        floats = define("floats", round_up(images * length * pitch + 3, 4))
        slices = select(op.is_softmax, 0, maximum(_THREADS // length, 1))
        if self.backward:
            of_norm = 2 * images * width + (2 * slices + 1) * length
            shared = 4 * (2 * floats + select(op.is_softmax, 0, of_norm))
        else:
            shared = 4 * (floats + select(op.is_softmax, 0, 2 * length))
        per_sm = clamp(device.shared_bytes_per_sm // (shared + _RESERVED_BYTES), 1, _BLOCKS)
        turns = define("turns", ceil_div(tiles, maximum(device.sm_count * per_sm // segments, 1)))
        groups = define("groups_at_once", ceil_div(tiles, turns))
        has_packets = define("has_packets", problem.is_aligned & (~is_strip | (inner % 8 == 0)))

        sizes = {"outer": outer, "columns": op.c, "images": images, "length": length}
        sizes |= {"width": width, "pitch": pitch}
        sizes |= {"width_bits": select(is_strip, ceil_log2(width), 31), "floats": floats}
        sizes |= {"tiles": tiles, "groups": groups, "turns": turns, "has_packets": has_packets}
        tiling = {"inner": divisor(inner), "strips": divisor(strips), "segments": divisor(segments)}
        modes = {
            "is_softmax": u32(op.is_softmax),
            "is_log": u32(problem.is_log),
            "is_centered": u32(problem.is_centered),
        }
        sums, add_sums = parameter_sums(groups)
        own = _gradient_arguments(sums, length, slices) if self.backward else _forward_arguments()
        template = "norm/staged/gradient.cu" if self.backward else "norm/staged/forward.cu"
        kernel = problem.kernel(name, template, later=(), THREADS=_THREADS, BLOCKS=_BLOCKS)

        def launch(phase: Arguments, when: Value) -> Step:
            numbers = {member: u32(value) for member, value in sizes.items()}
            return Step(
                kernel=kernel,
                when=when,
                grid=[groups * segments],
                block=[team, teams],
                shared_bytes=shared,
                arguments={"tiling": {"phase": phase, **tiling, **numbers}, **own, **modes},
            )

        steps = in_phases(launch, segments > 1, segments, length)
        reads = 1 + (segments > 1)
        instructions = op.x.elements * select(has_packets, 32, 70) + op.sets * team * 60
        instructions += tiles * segments * _THREADS * 200
        return Variant(
            name=name,
            tile={"n": 4, "c": 32},
            requires=[
                (op.pass_ == direction, f"the pass must be {direction}"),
                (problem.is_over_channels, "the mode must be layer, rms, softmax or log_softmax"),
            ],
            cost={
                "launch": (problem.LAUNCH_NS + 1500) * (2 * reads - 1),
                "memory": maximum(
                    problem.memory_ns(reads) * 11 // 10,
                    problem.issue_ns(instructions * (2 + self.backward) // 2),
                ),
            },
            steps=[*steps, add_sums] if self.backward else steps,
        )


def _forward_arguments() -> Arguments:
    return {
        **{each.name: array(each) for each in (op.x, op.y, op.gain, op.bias)},
        "statistics": problem.STATISTICS_OUT,
        "epsilon": f32(op.epsilon),
    }


def _gradient_arguments(sums: Arguments, length: Value, slices: Value) -> Arguments:
    return {
        "input": {
            "data": ptr(select(op.is_softmax, op.forward_y, select(op.x.is_used, op.x, op.dy))),
            "type": u32(op.y_type),
        },
        **{each.name: array(each) for each in (op.dy, op.dx, op.gain)},
        "saved": problem.STATISTICS_IN,
        "sums": sums,
        "length": divisor(length),
        "slices": u32(slices),
    }
