"""Statistics over rows of a few elements. A thread takes whole rows from shared memory."""

from dataclasses import dataclass

from generator.expand import (
    Arguments,
    Expr,
    Family,
    Knob,
    Step,
    Variant,
    ceil_div,
    define,
    device,
    f32,
    maximum,
    minimum,
    ptr,
    select,
    size_of,
    u32,
)

from ..operation import Norm as op
from ..shared import problem
from ..shared.finish import parameter_sums
from ..shared.problem import PACKET_BYTES, array, clamp

_THREADS = 256
_BLOCKS = 4  # On an SM.
_LONGEST = 8


@dataclass(frozen=True)
class Short(Family):
    backward: bool

    def variant(self) -> Variant:
        direction = "backward" if self.backward else "forward"
        name = f"norm_short_{direction}"
        row_bytes = op.c * size_of(op.type)
        if self.backward:
            row_bytes = 2 * row_bytes + select(op.is_softmax, 0, 8)  # With the mean and rstd.
        # Few rows are spread over the SMs.
        fitting = 1024 * Knob("kilobytes", [24, 12, 44]) // (_THREADS * row_bytes)
        rounds = clamp(op.sets // (_THREADS * device.sm_count), 1, fitting)
        tile_rows = define("tile_rows", _THREADS * rounds)
        tiles = define("tiles", ceil_div(op.sets, tile_rows))
        # Blocks stay only if each leaves sums.
        turns = select(op.has_parameter_gradient, ceil_div(tiles, device.sm_count * _BLOCKS), 1)
        groups = define("groups_at_once", ceil_div(tiles, turns))

        sums, add_sums = parameter_sums(groups)
        template = f"norm/short/{'gradient' if self.backward else 'forward'}.cu"
        step = Step(
            kernel=problem.kernel(
                name, template, later=(), THREADS=_THREADS, BLOCKS=_BLOCKS, LONGEST=_LONGEST
            ),
            grid=[groups],
            block=[_THREADS],
            shared_bytes=tile_rows * row_bytes,
            arguments={
                "tiling": {"rows": u32(op.sets), "columns": u32(op.c), "tile_rows": u32(tile_rows)},
                **(_gradient_arguments(sums, tiles) if self.backward else _forward_arguments()),
                "is_softmax": u32(op.is_softmax),
                "is_log": u32(problem.is_log),
                "is_centered": u32(problem.is_centered),
            },
        )
        saved_alignment = minimum(op.saved_mean.alignment, op.saved_rstd.alignment)
        instructions = op.sets * select(2 * op.c <= _LONGEST, 100, 170)
        return Variant(
            name=name,
            tile={"n": _THREADS, "c": _LONGEST // 2},
            requires=[
                (op.pass_ == direction, f"the pass must be {direction}"),
                (problem.is_over_channels, "the mode must be layer, rms, softmax or log_softmax"),
                (problem.inner == 1, "the channels must be contiguous"),
                (op.c <= _LONGEST, f"c must be at most {_LONGEST}"),
                (op.y_type == op.type, "y must have the type of x"),
                (op.is_softmax | (op.statistics_type == "f32"), "the statistics must be f32"),
                (op.is_forward | ~op.parameters_only, "the backward pass must write dx"),
                (
                    problem.is_aligned & (saved_alignment >= PACKET_BYTES),
                    f"pointers must be multiples of {PACKET_BYTES}",
                ),
            ],
            cost={
                "launch": problem.LAUNCH_NS + 1500,
                "memory": maximum(problem.memory_ns(1), problem.issue_ns(instructions)),
            },
            steps=[step, add_sums] if self.backward else [step],
        )


def _forward_arguments() -> Arguments:
    return {
        **{each.name: array(each) for each in (op.x, op.y, op.gain, op.bias)},
        "mean": ptr(op.mean),
        "rstd": ptr(op.rstd),
        "epsilon": f32(op.epsilon),
    }


def _gradient_arguments(sums: Arguments, tiles: Expr) -> Arguments:
    return {
        "input": problem.either(op.is_softmax, op.forward_y, op.x),
        **{each.name: array(each) for each in (op.dy, op.dx, op.gain)},
        "mean": ptr(op.saved_mean),
        "rstd": ptr(op.saved_rstd),
        "sums": sums,
        "tiles": u32(tiles),
    }
