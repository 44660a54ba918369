"""Convolutions on Hopper's tensor cores: implicit GEMM, with TMA gathering the windows."""

from dataclasses import dataclass

from ..hopper import passes
from ..hopper.base import OnTensorCores


@dataclass(frozen=True)
class ConvWgmma(OnTensorCores):
    prefix = "conv_wgmma"
    forward = staticmethod(passes.forward)
    input_gradient = staticmethod(passes.input_gradient)
    filter_gradient = staticmethod(passes.filter_gradient)
