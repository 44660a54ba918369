"""torch.ops.warpwright.attention, its gradient, and the function that calls it."""

from typing import Any, Unpack, cast

import torch
from torch import Tensor

from .. import _attention
from .._attention import Causal, Options
from ._registry import LIBRARY, autocast, refuse_forward_mode

_ops = torch.ops.warpwright

# What both operators take after their own tensors, in this order.
_OPTIONS = {
    **dict.fromkeys(["sinks", "mask", "q_offsets", "kv_offsets", "kv_lengths"], "Tensor?"),
    "page_table": "Tensor?",
    "scale": "float?",
    "softcap": "float?",
    "window_diagonal": "str?",
    "causal": "str",
    "window_left": "SymInt?",
    "window_right": "SymInt?",
}
_SCHEMA = ", ".join(f"{type} {name}" for name, type in _OPTIONS.items())
_TENSORS = 3 + sum(type == "Tensor?" for type in _OPTIONS.values())


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None = None,
    causal: Causal = False,
    **options: Unpack[Options],
) -> Tensor:
    """As warpwright.attention(), with gradients for q, k, v and the sinks.

    The result's axes lie in memory in the order of q's.
    """
    given: dict[str, Any] = dict(options)
    if _attention.has_equal_sequences(options) and not isinstance(causal, str):
        given["window_diagonal"] = given.get("window_diagonal") or "top_left"
        causal = given["window_diagonal"] if causal else False
    given["causal"] = causal if isinstance(causal, str) else "equal_lengths" if causal else "none"
    given["window_left"], given["window_right"] = given.pop("window", None) or (None, None)
    if (sinks := options.get("sinks")) is not None:
        given["sinks"] = sinks.float()
    if (mask := options.get("mask")) is not None:
        if mask.requires_grad and torch.is_grad_enabled():
            raise ValueError("mask requires a gradient, but attention gives it none: detach it")
        # An axis that was expanded must not be copied out.
        given["mask"] = mask[tuple(slice(None if stride else 1) for stride in mask.stride())]
    given["scale"] = scale
    arguments = [given.pop(name, None) for name in _OPTIONS]
    if given:
        raise TypeError(f"attention has no option '{min(given)}'")
    return cast(Tensor, _ops.attention(*map(autocast, (q, k, v)), *arguments)[0])


def _usable(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 0 or tensor.stride(-1) == 1 else tensor.contiguous()


def _like(tensor: Tensor) -> Tensor:
    return _usable(torch.empty_like(tensor))


def _keywords(options: tuple[Any, ...]) -> dict[str, Any]:
    usable = (_usable(each) if isinstance(each, Tensor) else each for each in options)
    keywords = dict(zip(_OPTIONS, usable, strict=True))
    keywords["window"] = keywords.pop("window_left"), keywords.pop("window_right")
    return keywords


def _allocate(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return _like(q), q.new_empty(q.shape[:3], dtype=torch.float32)


def _attend(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    refuse_forward_mode("attention")
    inputs, keywords = map(_usable, (q, k, v)), _keywords(options)
    result = _attention.attention(*inputs, return_lse=True, out=_like(q), **keywords)
    return cast(tuple[Tensor, Tensor], result)


def _allocate_gradients(*arguments: Any) -> list[Tensor]:
    sinks = arguments[6]
    return [*map(_like, arguments[:3]), *([] if sinks is None else [sinks.new_empty(sinks.shape)])]


def _find_gradients(*arguments: Any) -> list[Tensor]:
    tensors, keywords = map(_usable, arguments[:6]), _keywords(arguments[6:])
    dq, dk, dv = map(_like, arguments[:3])
    return list(_attention.attention_gradient(*tensors, out=(dq, dk, dv), **keywords))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], *output, *inputs[3:_TENSORS])
    ctx.settings = inputs[_TENSORS:]
    ctx.mark_non_differentiable(output[1])


def _backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    gradients = _ops.attention_gradient(*saved[:5], gradient, *saved[5:], *ctx.settings)
    return (*gradients, *[None] * (3 + len(_OPTIONS) - len(gradients)))


def _refuse_second_order(*_: Any) -> None:
    raise NotImplementedError("warpwright::attention has no second derivative")


LIBRARY.define(f"attention(Tensor q, Tensor k, Tensor v, {_SCHEMA}) -> (Tensor, Tensor)")
LIBRARY.impl("attention", _attend, "CompositeExplicitAutograd")
torch.library.register_fake("warpwright::attention", _allocate, lib=LIBRARY)
torch.library.register_autograd(
    "warpwright::attention", _backward, setup_context=_remember, lib=LIBRARY
)

LIBRARY.define(
    "attention_gradient(Tensor q, Tensor k, Tensor v, Tensor o, Tensor lse, Tensor o_gradient, "
    f"{_SCHEMA}) -> Tensor[]"
)
LIBRARY.impl("attention_gradient", _find_gradients, "CompositeExplicitAutograd")
torch.library.register_fake("warpwright::attention_gradient", _allocate_gradients, lib=LIBRARY)
torch.library.register_autograd("warpwright::attention_gradient", _refuse_second_order, lib=LIBRARY)
