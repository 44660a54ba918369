"""Defines the operators of torch.ops.warpwright."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

LIBRARY = torch.library.Library("warpwright", "DEF")


def refuse_forward_mode(name: str) -> None:
    """PyTorch would take a custom operator's tangent to be zero, without a word."""
    if forward_ad._current_level >= 0:
        raise NotImplementedError(f"warpwright::{name} has no forward-mode derivative")


def define(
    schema: str,
    allocate: Callable[..., Tensor],
    compute: Callable[..., object],
    differentiate: Callable[..., tuple[Tensor | None, ...]],
    is_product: bool = True,
) -> None:
    """Each function takes the operator's arguments, after these:

    compute(result, ...) fills what allocate(...) made. The compiler traces allocate() alone.
    differentiate(gradient, needed, ...) gives the gradients of the leading arguments.
    The first two arguments of a product are its factors.
    """
    name = LIBRARY.define(f"{schema} -> Tensor")

    def run(*arguments: Any) -> Tensor:
        refuse_forward_mode(name)
        result = allocate(*arguments)
        compute(result, *arguments)
        return result

    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"warpwright::{name}", allocate, lib=LIBRARY)

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        saved = [each if isinstance(each, Tensor) else None for each in inputs]
        ctx.settings = [None if isinstance(each, Tensor) else each for each in inputs]
        # Only the other's gradient reads a factor, so a frozen layer keeps just its input's shape.
        for one, other in ((0, 1), (1, 0)):
            if is_product and not ctx.needs_input_grad[other]:
                saved[one], ctx.settings[one] = (
                    None,
                    inputs[one].new_empty(inputs[one].shape, device="meta"),
                )
        ctx.save_for_backward(*saved)

    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.settings, strict=True)
        arguments = [setting if tensor is None else tensor for tensor, setting in pairs]
        gradients = differentiate(gradient, ctx.needs_input_grad, *arguments)
        return (*gradients, *[None] * (len(arguments) - len(gradients)))

    torch.library.register_autograd(
        f"warpwright::{name}", backward, setup_context=remember, lib=LIBRARY
    )
