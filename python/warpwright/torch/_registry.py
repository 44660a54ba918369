"""What the operators of torch.ops.warpwright share."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

LIBRARY = torch.library.Library("warpwright", "DEF")


def is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def refuse_forward_mode(name: str) -> None:
    """PyTorch would take a custom operator's tangent to be zero, without a word."""
    if is_in_forward_mode():
        raise NotImplementedError(f"warpwright::{name} has no forward-mode derivative")


def autocast(tensor: Tensor | None) -> Tensor:
    if tensor is None or tensor.is_meta or not torch.is_autocast_enabled(tensor.device.type):
        return tensor
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if eligible else tensor
