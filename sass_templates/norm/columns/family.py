"""Batch and group norm, as sums down the columns of the tensor seen as [slabs, rows, columns].

A cell is a channel, or in group norm a channel of one image. Its `spread` columns are neighbours.

| Layout                        | Slabs  | Rows                  | Columns    | Spread   |
| channels last                 | images | pixels                | c          | 1        |
| channels first: upright       | cells  | the packets of a cell | one packet | a packet |
| other pixels, in a batch norm | 1      | n                     | c * pixels | pixels   |
"""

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
    i64,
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
from ..shared.finish import Finish
from ..shared.problem import PACKET_BYTES, Pairs, array, clamp, inner, power_of_two

_THREADS = 256
_LOADS = 8  # That a thread has in flight.
_LEAST_FLAT_ROWS = 16  # With fewer, the parts of single pixels outweigh the tensor.


@dataclass(frozen=True)
class Columns(Family):
    access: Literal["packet", "element"]

    def variant(self) -> Variant:
        name, has_packets = f"norm_columns_{self.access}", self.access == "packet"
        width: Value = problem.packet if has_packets else 1
        widest, blocks_per_sm = (32, 2) if has_packets else (128, 4)

        images = select(op.is_group, op.n, 1)
        cells = define("cells", images * op.c)
        is_upright = define("is_upright", (inner > 1) & (inner % width == 0))
        is_flat = define("is_flat", (inner > 1) & ~is_upright)
        spread = define("spread", select(is_upright, width, inner))
        cell_size = select(op.is_group, 1, op.n) * op.pixels
        rows = define("rows", cell_size // spread)
        columns = define("columns", select(is_upright, width, op.c * inner))
        all_packets = define("all_packets", cells * spread // width)

        # A strip is whole rows, or a whole number of sectors.
        enough = define("enough", maximum(ceil_div(rows, _LOADS), 1))
        cuts = ceil_div(columns // width, maximum(widest, _THREADS // power_of_two(enough)))
        lying = round_up(ceil_div(columns // width, cuts), minimum(cuts, 2))
        standing = clamp(power_of_two(enough), 4, _THREADS)
        across = define("across", select(is_upright, _THREADS // standing, maximum(lying, 1)))
        down = define("down", select(is_upright, standing, minimum(_THREADS // across, enough)))
        strips = define("strips", ceil_div(all_packets, across))

        # Blocks are one wave if that can be nearly full, and else several.
        resident = device.sm_count * blocks_per_sm * Knob("waves", [1, 2, 4])
        wanted = select(6 * strips <= resident, resident // strips, ceil_div(3 * resident, strips))
        least_rows = down * _LOADS * select(is_flat, 2, 1)
        part_rows = define("part_rows", round_up(maximum(ceil_div(rows, wanted), least_rows), down))
        part_count = define("part_count", ceil_div(rows, part_rows))

        has_sums = define("has_sums", ~op.is_frozen | op.has_parameter_gradient)
        has_result = define("has_result", op.is_forward | ~op.parameters_only)
        parts = Pairs("parts", part_count * cells * spread, (has_sums, has_sums))
        coefficients = Workspace("coefficients", 16 * cells)
        set_channels = select(op.is_group, op.c // op.groups, 1)
        geometry: Arguments = {
            "strips": divisor(maximum(strips, 1)),
            "packets": divisor(maximum(columns // width, 1)),
            "run": divisor(select(is_upright, inner // width, 1)),
            "slab_stride": i64(select(is_upright, 1, op.c) * op.pixels),
            "row_stride": i64(columns),
            "gap": i64(select(is_upright, (op.c - 1) * inner, 0)),
            "all_packets": u32(all_packets),
            "rows": u32(rows),
            "part_rows": u32(part_rows),
            "is_upright": u32(is_upright),
        }

        def step(stage: str, template: str, when: Value, **arguments: Argument | Arguments) -> Step:
            macros = {"THREADS": _THREADS, "BLOCKS": blocks_per_sm, "LOADS": _LOADS}
            later = ["sm_90"] * has_packets
            return Step(
                kernel=problem.kernel(
                    f"{name}_{stage}", template, later, HAS_PACKETS=int(has_packets), **macros
                ),
                when=when,
                grid=[strips * part_count],
                block=[select(is_upright, down, across), select(is_upright, across, down)],
                dependent=int(has_packets),
                arguments={"columns": geometry, **arguments},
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
            can_be_flat = op.is_batch & ((op.n >= _LEAST_FLAT_ROWS) | ~has_sums)
            requires += [
                (problem.is_aligned, f"pointers must be multiples of {PACKET_BYTES}"),
                (columns % width == 0, f"c, or pixels, must be a multiple of {PACKET_BYTES} bytes"),
                (
                    ~is_flat | (can_be_flat & (columns < 2**28)),
                    f"pixels must be a multiple of {PACKET_BYTES} bytes, but in a batch norm of "
                    f"{_LEAST_FLAT_ROWS} images or more",
                ),
            ]
        return Variant(
            name=name,
            tile={"n": 16, "c": 24},
            requires=requires,
            cost={
                "launch": problem.LAUNCH_NS * (3 if has_packets else 4),
                "memory": problem.memory_ns(1 + has_sums) * (1 if has_packets else 3),
            },
            steps=steps,
        )
