"""Batch and group norm in three launches, as sums down the columns of shared/walk.py."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    Argument,
    Arguments,
    Family,
    Knob,
    Step,
    Value,
    Variant,
    Workspace,
    ceil_div,
    define,
    device,
    maximum,
    minimum,
    ptr,
    round_up,
    select,
)

from ...common.divisor import divisor
from ..operation import Norm as op
from ..shared import problem
from ..shared.finish import Finish
from ..shared.problem import Pairs, array, clamp, power_of_two
from ..shared.walk import View, images, set_channels

_THREADS = 256
_LOADS = 8  # That a thread has in flight.


@dataclass(frozen=True)
class Columns(Family):
    access: Literal["packet", "element"]
    # For specs that still set it. It changes only the name.
    evicts: bool = False

    def variant(self) -> Variant:
        name, has_packets = f"norm_columns_{self.access}", self.access == "packet"
        width: Value = problem.packet if has_packets else 1
        widest, blocks_per_sm = (32, 2) if has_packets else (128, 4)

        view = View(width)
        is_upright, spread, rows, columns = view.is_upright, view.spread, view.rows, view.columns

        # A strip is whole rows, or a whole number of sectors.
        enough = define("enough", maximum(ceil_div(rows, _LOADS), 1))
        cuts = ceil_div(columns // width, maximum(widest, _THREADS // power_of_two(enough)))
        lying = round_up(ceil_div(columns // width, cuts), minimum(cuts, 2))
        standing = clamp(power_of_two(enough), 4, _THREADS)
        across = define("across", select(is_upright, _THREADS // standing, maximum(lying, 1)))
        down = define("down", select(is_upright, standing, minimum(_THREADS // across, enough)))
        strips = define("strips", ceil_div(view.all_packets, across))

        # Blocks are one wave if that can be nearly full, and else several.
        waves = Knob("waves", [1, 2, 4] if has_packets else [1])
        resident = device.sm_count * blocks_per_sm * waves
        wanted = select(6 * strips <= resident, resident // strips, ceil_div(3 * resident, strips))
        least_rows = down * _LOADS * select(view.is_flat, 2, 1)
        part_rows = define("part_rows", round_up(maximum(ceil_div(rows, wanted), least_rows), down))
        part_count = define("part_count", ceil_div(rows, part_rows))

        has_sums = define("has_sums", ~op.is_frozen | op.has_parameter_gradient)
        has_result = define("has_result", op.is_forward | ~op.parameters_only)
        parts = Pairs("parts", part_count * view.cells * spread, (has_sums, has_sums))
        coefficients = Workspace("coefficients", 16 * view.cells)

        def step(stage: str, template: str, when: Value, **arguments: Argument | Arguments) -> Step:
            macros = {"THREADS": _THREADS, "BLOCKS": blocks_per_sm, "LOADS": _LOADS}
            later = ["sm_90"] * has_packets
            return Step(
                kernel=problem.kernel(
                    f"{name}_{stage}", template, later, HAS_PACKETS=int(has_packets), **macros
                ),
                when=when,
                grid=[strips * part_count],
                block=view.block(across, down),
                dependent=int(has_packets),
                arguments={"columns": view.argument(strips, part_rows), **arguments},
            )

        steps = [
            step(
                "sums",
                "norm/columns/sums.cu",
                has_sums,
                x=array(op.x, op.is_forward | ~op.is_frozen | op.dgain.is_used),
                dy=array(op.dy),
                saved=problem.STATISTICS_IN,
                set_columns=divisor(set_channels * spread),
                parts=parts.argument(),
            ),
            Finish(
                name="finish",
                parts=parts,
                part_count=part_count,
                merges=has_result,
                size=rows,
                part_size=part_rows,
                coefficients=coefficients,
                set_channels=set_channels,
                spread=spread,
                adds=1,
                images=images,
            ).step(),
            step(
                "apply",
                "norm/columns/apply.cu",
                has_result,
                x=array(op.x, op.is_forward | ~op.is_frozen),
                dy=array(op.dy),
                result=problem.either(op.is_forward, op.y, op.dx),
                spread=divisor(spread),
                coefficients=ptr(coefficients),
            ),
        ]
        requires = [(~problem.is_over_channels, "the mode must be batch, frozen_batch or group")]
        if has_packets:
            requires += view.packet_requirements(has_sums)
        return Variant(
            name=name + "_evicting" * self.evicts,
            tile={"n": 16, "c": 24},
            requires=requires,
            cost={
                "launch": problem.LAUNCH_NS * (3 if has_packets else 4),
                "memory": problem.memory_ns(1 + has_sums) * (1 if has_packets else 3),
            },
            steps=steps,
        )
