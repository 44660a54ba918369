"""PyTorch operators with autograd, and layers that use them. Needs PyTorch 2.6 or later."""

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

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "Linear",
    "conv", "conv_transpose", "linear", "matmul", "pool", "swap_layers",
]  # fmt: skip
