"""What the operators may trade for speed. Like PyTorch's settings, it is read at each call."""

import os

import torch
from torch import Tensor

from .._types import Precision
from .._windows import error_growth_bound

_max_error_growth: float = 1


def set_max_error_growth(bound: float) -> None:
    """Above 1, convolutions and their gradients may use Winograd's method, in every thread.

    `bound` limits their rounding error, as a multiple of a direct sum's.
    """
    global _max_error_growth
    error_growth_bound(bound)
    _max_error_growth = bound


def get_max_error_growth() -> float:
    return _max_error_growth


def precision(tensor: Tensor, operation: str) -> Precision:
    """What PyTorch's settings allow its own "matmul" or "conv" on this tensor."""
    if tensor.dtype != torch.float32 or not tensor.is_cuda:
        return None
    settings = torch.backends.cuda.matmul if operation == "matmul" else torch.backends.cudnn
    if hasattr(torch.backends, "fp32_precision"):  # From PyTorch 2.9.
        allowed = (settings if operation == "matmul" else settings.conv).fp32_precision == "tf32"
    else:
        allowed = settings.allow_tf32
    # cuBLAS and cuDNN let this variable overrule their callers, and so PyTorch.
    return "tf32" if allowed and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" else None
