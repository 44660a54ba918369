"""Hopper's tensor cores on channels-first tensors, which are read and written where they lie."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import Family, Variant, conv, one_of, reject_unless

from ..shared.axes import IS_FLAT, Pass
from .cost import cost_of
from .launch import Launch, Tiling
from .passes import PASSES

_COLUMNS = (16, 32, 64, 96, 128, 160, 192, 256)


@dataclass(frozen=True)
class ConvChannelsFirst(Family):
    type: Literal["b16", "tf32"]  # The first takes both f16 and bf16.
    computes: Pass
    tile: tuple[int, int]

    def variant(self) -> Variant:
        rows, columns = self.tile
        reject_unless(rows in (128, 256), "a tile has 128 or 256 rows")
        reject_unless(columns in _COLUMNS, f"a tile's columns must be one of {_COLUMNS}")
        reject_unless(rows * columns <= 128 * 256, "a tile of 256 rows has at most 128 columns")
        tiling = Tiling(self.type, rows, columns)
        launch = Launch(tiling, PASSES[self.computes](tiling.packet))
        work, layouts = launch.work(), ["channels_first"]
        # No other kernel has wgmma for this, since it cannot transpose tf32.
        if (self.type, self.computes) == ("tf32", "filter_gradient"):
            layouts.append("channels_last")
        has_type = {
            "b16": (one_of(conv.type, "f16", "bf16"), "the type must be f16 or bf16"),
            "tf32": (conv.type_compute == "tf32", "the arithmetic must be tf32"),
        }[self.type]
        return Variant(
            name=f"conv_channels_first_{self.type}_{self.computes}_{rows}x{columns}x{tiling.depth}",
            operation="conv",
            supports=[conv.asymmetric_padding],
            tile=(rows, columns, tiling.depth),
            requires=[
                (conv.pass_ == self.computes, f"the pass must be {self.computes}"),
                has_type,
                (one_of(conv.layout, *layouts), f"the layout must be {' or '.join(layouts)}"),
                (IS_FLAT & (conv.m == 1), "it takes one or two dimensions"),
                *work.requires,
            ],
            cost={**cost_of(launch), **work.cost},
            steps=work.steps,
        )
