"""Batch and group norm in one launch that reads its inputs once.

A strip of whole sets stays in shared memory. Each block of a cluster holds some of its rows.
"""

from dataclasses import dataclass

from generator.expand import (
    ELEMENT_TYPES,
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
    gcd,
    maximum,
    minimum,
    null,
    ptr,
    round_up,
    select,
    u32,
)
from generator.expand.members import Tensor

from ...common.divisor import divisor
from ..operation import Norm as op
from ..shared import problem
from ..shared.finish import Finish
from ..shared.problem import PACKET_BYTES, Pairs, array, clamp, inner, packet, power_of_two
from ..shared.walk import View, set_channels

_CLUSTER = 8
_THREADS = 256  # Twice as many if a block has an SM to itself.
_REGISTERS = 80
_MOST_BLOCKS = 3  # On an SM, as far as registers go.
_LINE_BYTES = 128
_MOST_SET_CHANNELS = 32  # One thread merges the parts of a set.
_CELL_BYTES = 40
_RESERVED_BYTES = 1024 + 128  # The shared memory of a block beside its dynamic part.


@dataclass(frozen=True)
class Held(Family):
    backward: bool
    # Strips of less than a cache line hold longer columns, if the memory system can bear them.
    narrow: bool = False

    def variant(self) -> Variant:
        direction = "backward" if self.backward else "forward"
        view = View(packet)
        strip_bytes = Knob("strip_bytes", [64, 32]) if self.narrow else _LINE_BYTES
        across = define("across", _across(view, strip_bytes))
        strips = define("strips", ceil_div(view.all_packets, across))
        cells = define("strip_cells", across * packet // view.spread)

        # A strip is cut until its parts are small enough, or until there are blocks for all SMs.
        row_bytes = across * PACKET_BYTES * (1 + self.backward)
        to_fit = ceil_div(view.rows * row_bytes, 1024 * Knob("kilobytes", [104, 56]))
        to_fill = minimum(ceil_div(device.sm_count, strips), view.rows * across // (4 * _THREADS))
        most_parts = select(device.compute_capability >= 90, _CLUSTER, 1)
        cuts = power_of_two(clamp(maximum(to_fit, to_fill), 1, most_parts))
        rounding = select(view.is_upright, _LINE_BYTES // PACKET_BYTES, 1)
        part_rows = define("part_rows", round_up(ceil_div(view.rows, cuts), rounding))
        parts = define("part_count", ceil_div(view.rows, part_rows))

        is_alone = 2 * part_rows * row_bytes > device.shared_bytes_per_sm
        most_down = select(is_alone, 2 * _THREADS, _THREADS) // across
        # Upright, a pair of threads fills a sector.
        down = define("down", most_down - select(view.is_upright, most_down % 2, 0))
        threads = across * down
        # Packets lie in the order of the threads, so upright the last round leaves gaps.
        tile_rows = select(view.is_upright, round_up(part_rows, down), part_rows)
        tile_bytes = define("tile_bytes", tile_rows * across * PACKET_BYTES)
        shared = define(
            "shared",
            tile_bytes * (1 + self.backward)
            + 32 * (threads + 1)
            + cells * (_CELL_BYTES + 8 * parts),
        )
        team = clamp(power_of_two(threads // 32 * 32 // cells + 1) // 2, 1, 32)
        fitting = device.shared_bytes_per_sm // (shared + _RESERVED_BYTES)
        per_sm = define("per_sm", clamp(fitting, 1, _MOST_BLOCKS))
        prefetched = 1024 * Knob("prefetched_kilobytes", [64, 0])  # By an SM.

        sums = Pairs("sums", view.cells, (_of_images(op.dbias), _of_images(op.dgain)))
        step = Step(
            kernel=problem.kernel(
                f"norm_held_{direction}",
                f"norm/held/{'gradient' if self.backward else 'forward'}.cu",
                HAS_PACKETS=1,
                REGISTERS=_REGISTERS,
            ),
            grid=[strips * parts],
            block=view.block(across, down),
            cluster=[parts],
            shared_bytes=shared,
            dependent=1,
            arguments={
                "holding": {
                    "columns": view.argument(strips, part_rows),
                    "parts": divisor(parts),
                    "down": divisor(down),
                    "spread": divisor(view.spread),
                    "set_cells": divisor(set_channels),
                    "channels": divisor(op.c),
                    "cells": u32(cells),
                    "all_cells": u32(view.cells),
                    "team": divisor(team),
                    "tile_bytes": u32(tile_bytes),
                    "resident": u32(device.sm_count * per_sm),
                    "prefetches": u32(prefetched // (per_sm * down * row_bytes)),
                },
                **(_gradient_arguments(sums) if self.backward else _forward_arguments()),
            },
        )
        add_images = Finish(name="add", parts=sums, part_count=op.n, adds=op.is_group)

        # Fitted on an H100. Large clusters do not fill all SMs, a block that is alone on its SM
        # leaves memory idle at times, and single sectors are slow to read.
        percent = 124 + 3 * parts + 30 * (per_sm == 1) + 20 * (strip_bytes < 64)
        bytes_of_sm = ceil_div(strips * parts, device.sm_count) * tile_bytes * (2 + self.backward)
        return Variant(
            name=f"norm_held{'_narrow' * self.narrow}_{direction}",
            tile={"n": 16, "c": 24},
            requires=[
                (op.pass_ == direction, f"the pass must be {direction}"),
                ((op.mode == "batch") | op.is_group, "the mode must be batch or group"),
                (op.is_forward | ~op.parameters_only, "the backward pass must write dx"),
                *view.packet_requirements(has_sums=1),
                *([(inner == 1, "the channels must be contiguous")] * self.narrow),
                (
                    set_channels <= _MOST_SET_CHANNELS,
                    f"a group must have at most {_MOST_SET_CHANNELS} channels",
                ),
                (across <= _THREADS, "too many channels lie between multiples of 16 bytes"),
                (shared + 128 <= device.max_shared_bytes, "a strip must fit in shared memory"),
            ],
            cost={
                "launch": problem.LAUNCH_NS * (2 + op.is_group * op.has_parameter_gradient),
                "memory": maximum(
                    problem.memory_ns(1) * percent // 100, bytes_of_sm // device.per_ns(24)
                ),
            },
            steps=[step, add_images.step()] if self.backward else [step],
        )


def _across(view: View, least_bytes: Expr | int) -> Expr:
    """A strip's packets: whole sets, with `least_bytes` in a row and eight packets to a thread."""
    set_columns = set_channels * view.spread
    whole_sets = set_columns // gcd(set_columns, packet)
    run = select(view.is_upright, inner // packet, 1)
    contiguous = ceil_div(least_bytes // PACKET_BYTES, run)
    busy = power_of_two(minimum(ceil_div(8 * _THREADS, view.rows), 32))
    return clamp(round_up(maximum(contiguous, busy), whole_sets), 1, maximum(view.all_packets, 1))


def _of_images(gradient: Tensor) -> Expr:
    """Whether each image leaves its own sum in the workspace."""
    return op.is_group & gradient.is_used


def _forward_arguments() -> Arguments:
    return {
        **{each.name: array(each) for each in (op.x, op.y, op.gain, op.bias)},
        "statistics": problem.STATISTICS_OUT,
        "running": problem.RUNNING,
        "epsilon": f32(op.epsilon),
    }


def _gradient_arguments(sums: Pairs) -> Arguments:
    def result(gradient: Tensor, member: str) -> Arguments:
        memory = select(op.is_group, sums.slices[member], gradient)
        return {
            "data": ptr(select(gradient.is_used, memory, null)),
            "type": u32(select(op.is_group, ELEMENT_TYPES["f32"].code, gradient.type)),
        }

    return {
        **{each.name: array(each) for each in (op.x, op.dy, op.dx, op.gain)},
        "saved": problem.STATISTICS_IN,
        "dbias": result(op.dbias, "first"),
        "dgain": result(op.dgain, "second"),
    }
