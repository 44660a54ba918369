"""PyTorch operators with autograd, and layers that use them. Needs PyTorch 2.6 or later."""

from ._attention import attention
from ._functions import conv, conv_transpose, linear, matmul, pool
from ._layers import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    Linear,
    swap_layers,
)
from ._settings import get_max_error_growth, set_max_error_growth

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "Linear",
    "attention", "conv", "conv_transpose", "get_max_error_growth", "linear", "matmul", "pool",
    "set_max_error_growth", "swap_layers",
]  # fmt: skip
