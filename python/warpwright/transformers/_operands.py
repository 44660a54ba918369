"""Which tensors the kernels of attention and experts can take."""

import os

import torch
from torch import Tensor


def product_type(tensor: Tensor) -> torch.dtype:
    """Its type in a product, after autocast."""
    kind = tensor.device.type
    is_cast = kind != "meta" and torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if is_cast else tensor.dtype


def obstacle(tensor: Tensor) -> str | None:
    """Why the kernels cannot take it, if they cannot."""
    is_emulated = os.environ.get("WARPWRIGHT_DEVICE") == "emulator"
    if tensor.device.type != ("cpu" if is_emulated else "cuda"):
        return f"the tensors are on {tensor.device}"
    if product_type(tensor) not in (torch.float16, torch.bfloat16):
        return f"the tensors have the type {tensor.dtype}, and not float16 or bfloat16"
    return None
