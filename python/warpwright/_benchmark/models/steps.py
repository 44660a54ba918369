"""A workload's model, with random weights and inputs, and one step of it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from .suite import LANGUAGE, VISION, Workload

# The output, and then any gradients.
Results: TypeAlias = list[Tensor]


class Step:
    """It starts in float32, with values that bfloat16 holds. Every call gives the same results."""

    def __init__(self, workload: Workload, model: Any) -> None:
        self.workload, self.model = workload, model
        self.is_training = workload.task == "train"
        self.dtype = torch.float32
        self.device = next(model.parameters()).device
        model.train(self.is_training)
        for parameter in model.parameters():
            parameter.data = parameter.data.bfloat16().float()
        self._optimizer: Any = None

    def use_bfloat16(self) -> None:
        self.dtype = torch.bfloat16
        if self.is_training:
            # A rate of 0 runs the usual kernels, and leaves the weights for the next check.
            self._optimizer = torch.optim.SGD(self.model.parameters(), 0, momentum=0.9, fused=True)

    def choose_by_name(self, is_ours: bool) -> None:
        """Only transformers has implementations with names."""

    def forward(self, model: Callable[..., Any]) -> tuple[Tensor, Tensor | None]:
        """The output, and the loss if it is training."""
        raise NotImplementedError

    def __call__(self, model: Callable[..., Any]) -> Results:
        """`model` is ours, perhaps compiled."""
        with torch.set_grad_enabled(self.is_training):
            output, loss = self.forward(model)
        if loss is None:
            return [output]
        loss.backward()
        if self._optimizer is not None:
            self._optimizer.step()
        gradients = [each.grad for each in self.model.parameters()]
        self.model.zero_grad()
        return [output.detach(), *gradients]


class _Vision(Step):
    def __init__(self, workload: Workload) -> None:
        import timm

        model = timm.create_model(VISION[workload.model])
        for name, parameter in model.named_parameters():
            # A residual branch that starts with a gain near 0 would hide its errors.
            if name.endswith(("weight", "gamma")) and parameter.abs().max() < 1e-3:
                nn.init.constant_(parameter, 0.1)
        is_last = workload.layout == "channels_last"
        memory_format = torch.channels_last if is_last else torch.contiguous_format
        super().__init__(workload, model.to(memory_format=memory_format))
        images = torch.randn(workload.batch, 3, workload.length, workload.length)
        self._images = images.bfloat16().float().contiguous(memory_format=memory_format)
        self._labels = torch.randint(model.num_classes, (workload.batch,))

    def use_bfloat16(self) -> None:
        if not self.is_training:
            self.model.bfloat16()
            self._images = self._images.bfloat16()
        super().use_bfloat16()

    def forward(self, model: Callable[..., Any]) -> tuple[Tensor, Tensor | None]:
        if not self.is_training:
            return model(self._images), None
        is_mixed = self.dtype == torch.bfloat16
        # A graph cannot capture the cache of cast weights, and here each is used once.
        with torch.autocast(self.device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            scores = model(self._images)
            return scores, nn.functional.cross_entropy(scores, self._labels)


class _Language(Step):
    def __init__(self, workload: Workload) -> None:
        import transformers

        config = transformers.AutoConfig.for_model(workload.model, **LANGUAGE[workload.model])
        super().__init__(workload, transformers.AutoModelForCausalLM.from_config(config))
        self._usual = config._attn_implementation, config._experts_implementation
        is_decoding = workload.task == "decode"
        shape = workload.batch, 1 if is_decoding else workload.length
        self._tokens = torch.randint(config.vocab_size, shape)
        self._experts = [each for each in self.model.modules() if is_experts(each)]
        for experts in self._experts:
            _fix_routing(experts, self._tokens.numel(), config.num_experts_per_tok)

        self._cache = None
        if is_decoding:
            self._cache = transformers.StaticCache(config=config, max_cache_len=workload.length)
            past = workload.batch, config.num_key_value_heads, workload.length, config.head_dim
            for layer in self._cache.layers:
                layer.update(*torch.randn(2, *past).bfloat16().float())

    def use_bfloat16(self) -> None:
        for parameter in self.model.parameters():  # As when loading, rotary frequencies stay f32.
            parameter.data = parameter.data.bfloat16()
        for layer in [] if self._cache is None else self._cache.layers:
            layer.keys, layer.values = layer.keys.bfloat16(), layer.values.bfloat16()
        super().use_bfloat16()

    def choose_by_name(self, is_ours: bool) -> None:
        from ... import transformers  # noqa: F401 (it registers the names)

        attention, experts = ("warpwright", "warpwright") if is_ours else self._usual
        self.model.set_attn_implementation(attention)
        if self._experts:
            self.model.set_experts_implementation(experts)

    def forward(self, model: Callable[..., Any]) -> tuple[Tensor, Tensor | None]:
        if self.is_training:
            result = model(self._tokens, labels=self._tokens)
            return result.logits[:, -1].clone(), result.loss
        if self._cache is None:
            return model(self._tokens, logits_to_keep=1).logits, None
        for layer in self._cache.layers:  # Each step decodes the cache's last token.
            layer.cumulative_length.fill_(self.workload.length - 1)
        return model(self._tokens, past_key_values=self._cache).logits, None


def is_experts(module: nn.Module) -> bool:
    return isinstance(getattr(module, "down_proj", None), nn.Parameter)


def _fix_routing(experts: Any, tokens: int, top_k: int) -> None:
    """Uneven shares, as in `bench experts`. The router still runs and weights them.

    Its own choice would hang on rounding, so that two right results could differ by whole experts.
    """
    count = len(experts.down_proj)
    shares = torch.tensor(np.random.default_rng(0).dirichlet([2] * count))
    chosen = torch.multinomial(shares.expand(tokens, count), top_k)
    experts.register_forward_pre_hook(lambda _, given: (given[0], chosen, given[2]))


def make_step(workload: Workload, device: str) -> Step:
    torch.manual_seed(0)
    with torch.device(device):
        return (_Vision if workload.model in VISION else _Language)(workload)
