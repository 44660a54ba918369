"""Importing this lets transformers' models choose "warpwright" for attention and for experts."""

from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.moe import ExpertsInterface

from ._attention import attend, build_mask
from ._experts import apply_experts
from ._quantized import QuantizedLinear, quantize_layers

__all__ = ["QuantizedLinear", "quantize_layers"]

AttentionInterface.register("warpwright", attend)
AttentionMaskInterface.register("warpwright", build_mask)  # Without it, padding would be ignored.
ExpertsInterface.register("warpwright", apply_experts)
