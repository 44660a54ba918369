"""The interface of nervanagpu, over Warpwright's kernels. See also layers, driver and autoinit."""

from ._backend import NervanaGPU
from ._tensor import GPUTensor
from ._tree import OpTreeNode

__all__ = ["GPUTensor", "NervanaGPU", "OpTreeNode"]
