"""The functions for transformers' attention and mask interfaces."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

from ..torch import attention
from ._operands import obstacle

# Keywords that change the result, and that only a model's own code understands.
_PRIVATE_KEYWORDS = ("block_indices", "sinks")


def build_mask(*, config: Any, **geometry: Any) -> Tensor | None:
    """None where the kernels' own causal mask does, and else every pair of a query and a key.

    Some models take their mask from here but do their own arithmetic on it. To them, None or a
    boolean mask would silently mean that every key is seen, so they get eager's.
    """
    takes_none, takes_boolean = _masks_taken(type(config).__module__)
    if takes_boolean:
        return sdpa_mask(config=config, **geometry)
    if takes_none and sdpa_mask(config=config, **geometry) is None:
        return None
    return eager_mask(config=config, **geometry)


@cache
def _inspect_models(package: str) -> tuple[bool, bool]:
    models = [
        model
        for model in PreTrainedModel.__subclasses__()
        if model.__module__.rpartition(".")[0] == package
    ]
    if not models or not all(model._can_set_attn_implementation() for model in models):
        return False, False
    takes_none = all(model._supports_sdpa or model._supports_flash_attn for model in models)
    return takes_none, all(model._supports_sdpa for model in models)


@torch.compiler.assume_constant_result
def _masks_taken(config_module: str) -> tuple[bool, bool]:
    """Whether the models beside a configuration's module take None, and booleans."""
    return _inspect_models(config_module.rpartition(".")[0])


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **more: Any,
) -> tuple[Tensor, None]:
    """From [batch, heads, length, head_dim] to [batch, length, heads, head_dim]."""
    name = type(module).__name__
    for keyword in _PRIVATE_KEYWORDS:
        if more.get(keyword) is not None:
            raise NotImplementedError(
                f"{name} passes {keyword}, which Warpwright's attention does not know; "
                'choose attn_implementation="eager"'
            )
    softcap, sinks = more.get("softcap"), more.get("s_aux")
    if reason := _obstacle(query, key, value, attention_mask, dropout, more):
        if softcap is not None or sinks is not None:  # PyTorch's attention has neither.
            raise NotImplementedError(
                f"{name} has a soft cap or sinks, and Warpwright cannot compute them since "
                f'{reason}; choose attn_implementation="eager"'
            )
        settings = dropout, scaling, is_causal
        return sdpa_attention_forward(module, query, key, value, attention_mask, *settings, **more)[
            0
        ], None

    # A mask says everything. Without one, several queries are the first of their sequence, and
    # any more keys are a cache's empty slots.
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    if attention_mask is None and is_causal and query.shape[2] > 1:
        output = attention(query, key, value, scaling, "top_left", softcap=softcap, sinks=sinks)
    else:
        mask = None if attention_mask is None else attention_mask[..., : key.shape[2]]
        output = attention(query, key, value, scaling, mask=mask, softcap=softcap, sinks=sinks)
    return output.transpose(1, 2).contiguous(), None


def _obstacle(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    more: dict[str, Any],
) -> str | None:
    head_dim = query.shape[-1]
    if dropout:
        return f"dropout is {dropout}"
    if head_dim % 8 or head_dim > 256:
        return "the heads' size is not a multiple of 8 up to 256"
    if key.shape != value.shape or len(query) != len(key):
        return "the queries, keys and values differ in their batch or their heads' size"
    learns_mask = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    if learns_mask or more.get("position_bias") is not None:
        return "the scores have a learnt bias"
    return obstacle(query)
