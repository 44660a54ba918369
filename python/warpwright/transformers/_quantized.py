"""A linear layer with frozen weights in 4 or 8 bits."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .. import _products
from .._packing import Format, PackedWeights, pack_weights
from .._types import dtype_name

_Model = TypeVar("_Model", bound=nn.Module)
_TERMS_AT_ONCE = 2048  # The input's gradient unpacks the weights in slices of so many columns.


class QuantizedLinear(nn.Module):
    """Takes what warpwright.pack_weights() made of a matrix, or of a checkpoint's layer.

    The input and the bias get gradients. The buffer `packed` is in the state_dict.
    """

    def __init__(self, weights: PackedWeights, bias: Tensor | None = None) -> None:
        super().__init__()
        if len(weights.shape) != 2 or weights.gate is not None:
            raise ValueError(
                f"the weights have the shape {weights.shape} and the gate {weights.gate!r}, "
                "but a layer takes one matrix without a gate"
            )
        self.out_features, self.in_features = weights.shape
        if bias is not None and bias.shape != (self.out_features,):
            raise ValueError(
                f"bias has the shape {tuple(bias.shape)}, but the weights have {weights.shape}"
            )
        self.register_buffer("packed", weights.data)
        self.bias = bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        self._packing = replace(weights, data=None)
        self.register_load_state_dict_pre_hook(_check_state)

    def forward(self, x: Tensor) -> Tensor:
        packing = self._packing
        dtype = getattr(torch, packing.dtype)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(dtype)
        packing.check(dtype_name(x.dtype), x.shape[-1], None)
        bias = None if self.bias is None else self.bias.to(dtype)
        settings = self.out_features, packing.format, packing.group, packing.reordered
        return _multiply(x, self.packed, bias, *settings)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, format={self._packing.format}, group={self._packing.group}"


def _check_state(layer: QuantizedLinear, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Other weights may have the same size, and the kernels could only answer with NaN."""
    if (data := state.get(f"{prefix}packed")) is not None:
        found = _form(PackedWeights.from_data(data.cpu().numpy()))
        for name, value in _form(layer._packing).items():
            if found[name] != value:
                raise ValueError(
                    f"{prefix}packed has the {name} {found[name]}, but the layer has {value}"
                )


def _form(weights: PackedWeights) -> dict[str, Any]:
    return vars(weights) | {"data": None, "group": min(weights.group, weights.shape[-1])}


def quantize_layers(
    model: _Model,
    format: Format = "int4",
    *,
    group: int | None = None,
    asymmetric: bool = False,
    skip: Sequence[str] = (),
) -> _Model:
    """Replaces the model's linear layers with QuantizedLinear, in place, and returns it.

    Weights are rounded to nearest, as by pack_weights(). The output embedding stays as it is, and
    so do subclasses of nn.Linear and layers whose names match a pattern in `skip`.
    """
    head = getattr(model, "get_output_embeddings", lambda: None)()
    patterns = [skip] if isinstance(skip, str) else skip
    made: dict[nn.Module, QuantizedLinear] = {}  # A layer may have several names.
    names = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        is_kept = not name or layer is head or any(fnmatchcase(name, each) for each in patterns)
        if is_kept or type(layer) not in (nn.Linear, Conv1D):
            continue
        if layer.weight.dtype not in (torch.float16, torch.bfloat16):
            raise TypeError(
                f"{name} has the type {layer.weight.dtype}, but must have float16 or bfloat16; "
                "convert the model, or skip that layer"
            )
        if layer not in made:
            weight = layer.weight.detach()
            weight = (weight.T if type(layer) is Conv1D else weight).contiguous()
            packed = pack_weights(weight, format, group=group, asymmetric=asymmetric)
            made[layer] = QuantizedLinear(packed, layer.bias).train(layer.training)
        names[name] = made[layer]
    # Only now, so that a failure leaves the model whole.
    for name, quantized in names.items():
        model.set_submodule(name, quantized)
    return model


@torch.library.custom_op("warpwright::packed_linear", mutates_args=())
def _multiply(
    x: Tensor, packed: Tensor, bias: Tensor | None, n: int, format: str, group: int, reordered: bool
) -> Tensor:
    settings: Any = (n, x.shape[-1]), format, dtype_name(x.dtype), group, None, reordered
    return _products.linear(x.contiguous(), PackedWeights(packed, *settings), bias)


@_multiply.register_fake
def _allocate(x: Tensor, packed: Tensor, bias: Tensor | None, n: int, *_: Any) -> Tensor:
    return x.new_empty(*x.shape[:-1], n)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, packed, _, *ctx.settings = inputs
    ctx.terms = x.shape[-1]
    ctx.save_for_backward(packed)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """A product with rows of the identity gives columns of the weights, exactly."""
    (packed,), needed = ctx.saved_tensors, ctx.needs_input_grad
    terms = torch.arange(ctx.terms, device=gradient.device)

    def part(some: Tensor) -> Tensor:
        identity = (some[:, None] == terms).to(gradient.dtype)
        return nn.functional.linear(gradient, _multiply(identity, packed, None, *ctx.settings))

    of_x = torch.cat([*map(part, terms.split(_TERMS_AT_ONCE))], -1) if needed[0] else None
    of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0) if needed[2] else None
    return of_x, None, of_bias, *[None] * len(ctx.settings)


_multiply.register_autograd(_backward, setup_context=_remember)
