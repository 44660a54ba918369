"""Transposes through shared memory, in tiles whose shape follows the matrix's."""

from dataclasses import dataclass
from typing import Literal

from generator.expand import (
    ELEMENT_TYPES,
    Arguments,
    Expr,
    Family,
    Kernel,
    Knob,
    Step,
    Variant,
    ceil_div,
    define,
    device,
    i32,
    i64,
    maximum,
    minimum,
    ptr,
    reject_unless,
    round_up,
    select,
    size_of,
    u32,
)
from generator.expand.members import Tensor

from ...common.copied_types import copied_types
from ...common.divisor import divisor
from ..operation import Transpose as op

Type = Literal["f32", "f16", "bf16"]
THREADS, TILE_ELEMENTS, PACKET, BANKS = 256, 4096, 4, 32


def _tile_shape() -> tuple[Expr, Expr]:
    """A tile takes a short side whole, and grows along the other in steps of a warp."""

    def room_beside(side: Expr) -> Expr:
        return TILE_ELEMENTS // side // BANKS * BANKS

    usual_rows = Knob("rows_in_tile", [64, 32, 128])
    rows = define("tile_rows", minimum(op.rows, maximum(usual_rows, room_beside(op.columns))))
    columns = select(rows * op.columns <= TILE_ELEMENTS, op.columns, room_beside(rows))
    return rows, define("tile_columns", columns)


def _pitch(rows: Expr, columns: Expr) -> Expr:
    """The words between a tile's rows, such that a warp reads its columns from different banks."""

    def odd(value: Expr) -> Expr:
        return value // 2 * 2 + 1

    # A warp that reads several short columns takes a run of each row.
    of_few_rows = round_up(columns, BANKS) + odd(ceil_div(BANKS, rows))
    return define("pitch", select(rows < BANKS, of_few_rows, odd(columns)))


def _line_bytes(tensor: Tensor) -> Expr:
    return select(tensor.extents[2] > 1, tensor.strides[2] * size_of(tensor.type), 0)


def _matrices(tensor: Tensor, bits: int, tile_length: Expr) -> Arguments:
    """`tile_length` is a tile's extent along the tensor's last axis."""
    has_packets = tensor.is_aligned(PACKET * bits // 8) & (tensor.extents[3] % PACKET == 0)
    accesses = tile_length // select(has_packets, PACKET, 1)
    return {
        "data": ptr(tensor),
        "outer_stride": i64(tensor.strides[0]),
        "inner_stride": i64(tensor.strides[1]),
        "walk": {
            "has_packets": i32(has_packets),
            "line_bytes": u32(_line_bytes(tensor)),
            "accesses": u32(accesses),
            "inverse": u32(ceil_div(2**31, accesses)),
        },
    }


@dataclass(frozen=True)
class Tiles(Family):
    type: Type
    y_type: Type  # If it is `type`, the variant copies every type of that size.

    def variant(self) -> Variant:
        source, target = ELEMENT_TYPES[self.type], ELEMENT_TYPES[self.y_type]
        is_known = self.type == self.y_type or "f32" in (self.type, self.y_type)
        reject_unless(is_known, "a cast is to or from f32")
        types = copied_types(self.type, self.y_type, op.type, op.y_type)
        name = f"transpose_{types.suffix}"
        context = {**types.context, "PACKET": PACKET}
        context |= {"THREADS": THREADS, "TILE_ELEMENTS": TILE_ELEMENTS}

        rows, columns = _tile_shape()
        pitch = _pitch(rows, columns)
        bands, tiles_in_band = ceil_div(op.rows, rows), ceil_div(op.columns, columns)
        tiles = op.outer * op.inner * bands * tiles_in_band
        step = Step(
            kernel=Kernel(name, "transpose/tiles/transpose.cu", "sm_80", context),
            grid=[tiles],
            block=[THREADS],
            shared_bytes=4 * rows * pitch,
            arguments={
                "x": _matrices(op.x, source.bits, columns),
                "y": _matrices(op.y, target.bits, rows),
                "tiles_in_band": divisor(tiles_in_band),
                "bands": divisor(bands),
                "inner": divisor(op.inner),
                "rows": i32(op.rows),
                "columns": i32(op.columns),
                "tile_rows": i32(rows),
                "tile_columns": i32(columns),
                "pitch": i32(pitch),
            },
        )
        traffic = op.x.elements * (size_of(op.type) + size_of(op.y_type))
        return Variant(
            name=name,
            tile={"rows": 64, "columns": 64},
            requires=[
                types.requirement,
                (tiles < 2**31, "there must be under 2^31 tiles"),
                (
                    maximum(*map(_line_bytes, (op.x, op.y))) < 2**32,
                    "rows must be under 4 GiB apart",
                ),
            ],
            cost={"launch": 2500, "memory": traffic // device.bandwidth(85)},
            steps=[step],
        )
