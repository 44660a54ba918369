"""Runs PyTorch's own operators on our kernels: see enable(). Needs PyTorch 2.7 or later."""

from . import _race  # noqa: F401 (warpwright.tune() looks for it)
from ._attention import attention
from ._functions import conv, conv_transpose, matmul
from ._linear import linear
from ._pool import pool
from ._report import Report, report
from ._serving import (
    disable,
    enable,
    get_max_error_growth,
    is_enabled,
    set_max_error_growth,
    swap_layers,
)

__all__ = [
    "Report", "attention", "conv", "conv_transpose", "disable", "enable", "get_max_error_growth",
    "is_enabled", "linear", "matmul", "pool", "report", "set_max_error_growth", "swap_layers",
]  # fmt: skip
