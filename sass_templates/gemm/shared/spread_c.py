"""Epilogues read C along its rows, so a C that is one column or one number is first spread out."""

from generator.expand import (
    Arguments,
    Kernel,
    Step,
    Workspace,
    define,
    gemm,
    i64,
    minimum,
    ptr,
    select,
    size_of,
    u32,
)

from ...common import portable
from ...common.custom import Customisable
from ...common.epilogue import epilogue_arguments, output_layout

_THREADS, _MOST_BLOCKS = 256, 65536

_IS_SPREAD = gemm.c_with_equal_columns.is_used
_HEIGHT = define("spread_height", select(gemm.ldc == 0, 1, gemm.m))
_ROWS = define("spread_rows", _IS_SPREAD * _HEIGHT * select(gemm.stride_c, portable.outputs(), 1))
_SPREAD = Workspace("spread_c", _ROWS * gemm.n * size_of(gemm.type_c))


def spreading_step() -> Step:
    return Step(
        kernel=Kernel("gemm_spread_c", "gemm/shared/spread_c.cu", "sm_80"),
        when=_IS_SPREAD,
        grid=[minimum(_ROWS, _MOST_BLOCKS)],
        block=[_THREADS],
        arguments={
            "c": ptr(gemm.c),
            "spread": ptr(_SPREAD),
            "rows": i64(_ROWS),
            "height": i64(_HEIGHT),
            "n": i64(gemm.n),
            "ldc": i64(gemm.ldc),
            "stride_c": i64(gemm.stride_c),
            "element_bytes": u32(size_of(gemm.type_c)),
        },
    )


def output_arguments(family: Customisable) -> Arguments:
    """A kit::OutputLayout and a kit::Epilogue, which read the spread C if there is one."""
    ldc = select(_IS_SPREAD & (gemm.ldc != 0), gemm.n, gemm.ldc)
    stride_c = select(_IS_SPREAD & (gemm.stride_c != 0), _HEIGHT * gemm.n, gemm.stride_c)
    return {
        "layout": output_layout(ldc, stride_c),
        "epilogue": {**epilogue_arguments(family), "c": ptr(select(_IS_SPREAD, _SPREAD, gemm.c))},
    }
