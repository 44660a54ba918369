"""Products, convolution and attention for jax.jit, grad and vmap. Needs JAX 0.10 or later."""

from ._attention import attention
from ._convolution import conv, conv_general_dilated
from ._products import dot_general, matmul

__all__ = ["attention", "conv", "conv_general_dilated", "dot_general", "matmul"]
