"""The workloads."""

from dataclasses import dataclass
from typing import Any

# timm's names.
VISION = {
    "resnet50": "resnet50",
    "convnext": "convnext_tiny",
    "efficientnet": "efficientnet_b0",
    "vit": "vit_base_patch16_224",
}

# transformers' configurations: four layers of Llama 3 8B, and two of Qwen3-30B-A3B.
LANGUAGE: dict[str, dict[str, Any]] = {
    "llama": {
        **{"num_hidden_layers": 4, "hidden_size": 4096, "intermediate_size": 14336},
        **{"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256},
    },
    "qwen3_moe": {
        **{"num_hidden_layers": 2, "hidden_size": 2048, "vocab_size": 151936},
        **{"num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128},
        **{"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
        "norm_topk_prob": True,
    },
}

TASKS = ("train", "infer", "prefill", "decode")
LAYOUTS = ("channels_last", "channels_first")
MODES = ("eager", "graph", "compile")


@dataclass(frozen=True)
class Workload:
    model: str
    task: str
    batch: int
    length: int  # An image's side, a sequence's tokens, or for decoding the cache's.
    layout: str = ""
    is_compiled: bool = False  # Compiling takes minutes, so few are.

    def __str__(self) -> str:
        return f"{self.model} {self.task} {self.batch} {self.layout}".rstrip()


_COMPILED = {("resnet50", "channels_last"), ("vit", "channels_last")}
WORKLOADS = [
    *(
        Workload(model, "train", 128, 224, layout, (model, layout) in _COMPILED)
        for model in VISION
        for layout in LAYOUTS
    ),
    *(Workload(model, "infer", 1, 224, "channels_last") for model in VISION),
    Workload("llama", "train", 2, 2048, is_compiled=True),
    *(
        Workload(model, task, batch, 2048)
        for model in LANGUAGE
        for task, batch in (("prefill", 1), ("decode", 1), ("decode", 32))
    ),
]
