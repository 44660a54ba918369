"""Fast matrix products, convolution, pooling, attention and fused expressions on NVIDIA GPUs.

The functions work on PyTorch, CuPy and JAX arrays where they lie, and on NumPy arrays with
WARPWRIGHT_DEVICE=emulator. See also warpwright.torch and warpwright.nervana.
"""

from . import _native
from ._array import Array, empty, synchronize, to_device
from ._attention import attention, attention_gradient
from ._catalogs import load_tuning
from ._compile import CompileError, compile
from ._convolution import conv, conv_filter_gradient, conv_input_gradient
from ._fusion import evaluate
from ._kernel import Kernel, Module
from ._layers import (
    Quantized,
    experts,
    experts_input_gradient,
    experts_weight_gradient,
    quantize,
    quantize_weights,
)
from ._norms import (
    batch_norm,
    batch_norm_gradient,
    frozen_batch_norm,
    frozen_batch_norm_gradient,
    group_norm,
    group_norm_gradient,
    layer_norm,
    layer_norm_gradient,
    rms_norm,
    rms_norm_gradient,
    softmax,
    softmax_gradient,
)
from ._operation import Operation, operation
from ._packing import PackedWeights, pack_weights
from ._pooling import pool, pool_gradient
from ._products import linear, matmul
from ._tuning import tune

__version__ = _native.version()

__all__ = [
    "Array", "CompileError", "Kernel", "Module", "Operation", "PackedWeights", "Quantized",
    "attention", "attention_gradient", "compile", "conv", "conv_filter_gradient",
    "conv_input_gradient", "empty", "evaluate", "experts", "experts_input_gradient",
    "experts_weight_gradient", "linear", "load_tuning", "matmul", "operation", "pack_weights",
    "pool", "pool_gradient", "quantize", "quantize_weights", "synchronize", "to_device", "tune",
    "batch_norm", "batch_norm_gradient", "frozen_batch_norm", "frozen_batch_norm_gradient",
    "group_norm", "group_norm_gradient", "layer_norm", "layer_norm_gradient", "rms_norm",
    "rms_norm_gradient", "softmax", "softmax_gradient",
]  # fmt: skip
