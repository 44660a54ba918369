"""Each pass as a product, for one group: result[row, column] = Σ A[row, depth] · B[depth, column].

A is gathered from a tensor. The dense offsets of a row and of a depth lead into the result and into
B.
"""

from dataclasses import dataclass

from generator.expand import Expr, conv
from generator.expand.window import Strides

from ..shared.axes import (
    BATCH_LAST,
    CHANNELS_LAST,
    WINDOWS,
    Digit,
    Number,
    Tensor,
    either,
    like_input,
    like_output,
)

INPUT, FILTER, OUTPUT = conv.input_strides, conv.filter_strides, conv.output_strides


@dataclass(frozen=True, eq=False, kw_only=True)
class Product:
    a: Tensor
    b: Expr
    origin: tuple[Number, ...]
    rows: list[Digit]
    depth: list[Digit]
    columns: Expr
    # In elements: from one column to the next, and from one group to the next.
    b_column: Expr
    result_column: Expr
    a_group: Expr
    b_group: Expr
    result_group: Expr
    # Which way each matrix is contiguous, so that a warp's accesses fall together.
    a_runs_along_depth: Expr
    b_runs_along_depth: Expr
    result_runs_along_rows: Expr
    # If so, an element lies at a row's coordinates less a depth's, over the strides, if whole.
    is_transposed: bool = False


def _pixels(extents: str, step: str | None, dense: Strides) -> list[Digit]:
    spatial = [
        Digit.along(
            x, getattr(x, extents), getattr(x, step) if step else 1, dense=getattr(dense, x.name)
        )
        for x in WINDOWS
    ]
    image = Digit(conv.n, n=1, dense=dense.n)
    return either(BATCH_LAST, [image, *spatial], [*spatial, image])


def _taps(channels: Expr, channel_stride: Expr) -> list[Digit]:
    spatial = [Digit.along(x, x.taps, x.dilation, dense=getattr(FILTER, x.name)) for x in WINDOWS]
    channel = Digit(channels, c=1, dense=channel_stride)
    return either(CHANNELS_LAST, [channel, *spatial], [*spatial, channel])


FORWARD = Product(
    a=like_input(conv.input),
    b=conv.filter,
    origin=tuple(-x.pad for x in WINDOWS),
    rows=_pixels("outputs", "stride", OUTPUT),
    depth=_taps(conv.group_c, FILTER.c),
    columns=conv.group_k,
    b_column=FILTER.n,
    result_column=OUTPUT.c,
    a_group=conv.group_c * INPUT.c,
    b_group=conv.group_k * FILTER.n,
    result_group=conv.group_k * OUTPUT.c,
    a_runs_along_depth=CHANNELS_LAST,
    b_runs_along_depth=~BATCH_LAST,
    result_runs_along_rows=~CHANNELS_LAST,
)

INPUT_GRADIENT = Product(
    a=like_output(conv.output_gradient),
    b=conv.filter,
    origin=tuple(x.pad for x in WINDOWS),
    rows=_pixels("size", None, INPUT),
    depth=_taps(conv.group_k, FILTER.n),
    columns=conv.group_c,
    b_column=FILTER.c,
    result_column=INPUT.c,
    a_group=FORWARD.result_group,
    b_group=FORWARD.b_group,
    result_group=FORWARD.a_group,
    a_runs_along_depth=CHANNELS_LAST,
    b_runs_along_depth=~CHANNELS_LAST,
    result_runs_along_rows=~CHANNELS_LAST,
    is_transposed=True,
)

FILTER_GRADIENT = Product(
    a=FORWARD.a,
    b=conv.output_gradient,
    origin=FORWARD.origin,
    rows=FORWARD.depth,
    depth=FORWARD.rows,
    columns=conv.group_k,
    b_column=OUTPUT.c,
    result_column=FILTER.n,
    a_group=FORWARD.a_group,
    b_group=FORWARD.result_group,
    result_group=FORWARD.b_group,
    a_runs_along_depth=~CHANNELS_LAST,
    b_runs_along_depth=~CHANNELS_LAST,
    result_runs_along_rows=~BATCH_LAST,
)
