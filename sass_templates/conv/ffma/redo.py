"""The launch that keeps an input gradient's inserted zeros out of its result. See redo.cu."""

from generator.expand import Expr, Kernel, Step, ceil_div, conv, device, i32, i64, ptr

from ..shared.work import Work
from .unfolding import Unfolding

THREADS = 256
# Estimates. A row costs one sector.
LAUNCH_NS = 2500
ROWS_PER_NS = device.bandwidth(2)


def redo(
    unfolding: Unfolding,
    patch: Expr,
    gradient: Expr,
    weights: tuple[Expr, Expr],
    sums: tuple[Expr, Expr],
) -> Work:
    """`weights` and `sums` are matrices: each a pointer and a pitch."""
    has_whole_strides = (conv.r % conv.stride_h == 0) & (conv.s % conv.stride_w == 0)
    is_one_tap = (conv.r == 1) & (conv.s == 1) & (conv.c % 4 == 0)
    has_zeros = (patch > 1) | ~(has_whole_strides | is_one_tap)
    axes = {
        x: {field: i32(value) for field, value in vars(axis).items()}
        for x, axis in zip("whd", unfolding.axes, strict=True)
    }
    step = Step(
        kernel=Kernel("conv_ffma_redo", "conv/ffma/redo.cu", "sm_90a"),
        when=has_zeros,
        grid=[ceil_div(unfolding.rows, THREADS)],
        block=[THREADS],
        arguments={
            "sums": ptr(sums[0]),
            "rows": i64(unfolding.rows),
            "columns": i32(sums[1]),
            "gradient": ptr(gradient),
            "filters": i32(unfolding.channels),
            "weights": ptr(weights[0]),
            "weights_pitch": i64(weights[1]),
            "channels": i32(conv.c),
            "patch": i32(patch),
            "stride_w": i32(conv.stride_w),
            "stride_h": i32(conv.stride_h),
            "filter_w": i32(conv.s),
            "filter_h": i32(conv.r),
            **axes,
        },
    )
    return Work([step], cost={"layout": has_zeros * (LAUNCH_NS + unfolding.rows // ROWS_PER_NS)})
