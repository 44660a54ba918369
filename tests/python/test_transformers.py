"""warpwright.transformers on tiny random models, against their eager code in float32."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import warpwright as ww  # noqa: E402
from warpwright.transformers import QuantizedLinear, quantize_layers  # noqa: E402

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 50}
DECODER = SMALL | {"num_key_value_heads": 1, "head_dim": 16, "intermediate_size": 32}
EXPERTS = DECODER | {"num_local_experts": 3, "num_experts_per_tok": 2}
CONFIGS = {
    "llama": DECODER,
    "gemma2": DECODER | {"sliding_window": 3, "attn_logit_softcapping": 0.05},
    "gpt_oss": EXPERTS | {"num_experts_per_tok": 3, "layer_types": ["full_attention"]},
    "mixtral": EXPERTS,
    "bert": SMALL | {"intermediate_size": 32},
    "bloom": SMALL,  # It does its own attention, with the mask that our name gives it.
    "gpt2": SMALL | {"attn_pdrop": 0.5},
}
PADDING = torch.tensor([[0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1]])
TOKENS = torch.arange(12).view(2, 6) * 3 + 4


@pytest.fixture
def models(torch_device):
    """Ours in float16, and the eager one with the same weights."""

    def make(name, dtype=torch.float16):
        auto = (
            transformers.AutoModelForMaskedLM
            if name == "bert"
            else transformers.AutoModelForCausalLM
        )
        made = []
        for choice in ("warpwright", "eager"):
            config = transformers.AutoConfig.for_model(name, **CONFIGS[name], initializer_range=0.2)
            experts = (
                {"experts_implementation": choice} if "num_local_experts" in CONFIGS[name] else {}
            )
            torch.manual_seed(0)
            model = auto.from_config(config, attn_implementation=choice, **experts)
            for key, parameter in model.named_parameters():
                if key.endswith("bias"):
                    torch.nn.init.normal_(parameter, std=0.2)
            made.append(model.to(torch_device, dtype).eval())
        return made[0], made[1].float()

    return make


@pytest.fixture
def calls(monkeypatch):
    """The names of the operations that ran."""
    names, call = [], ww.Operation.__call__
    monkeypatch.setattr(
        ww.Operation,
        "__call__",
        lambda self, **given: names.append(self.name) or call(self, **given),
    )
    return names


def assert_close(found, expected, tolerance=0.01):
    assert (found.float() - expected).norm() <= tolerance * expected.norm() + 1e-3


def logits(model, padding):
    mask = None if padding is None else padding.to(model.device)
    result = model(TOKENS.to(model.device), attention_mask=mask).logits
    return result if mask is None else result[mask.bool()]


def backward(output):
    (output.float() * torch.arange(output.shape[-1], device=output.device).cos()).sum().backward()


@pytest.mark.parametrize("padding", [None, PADDING], ids=["whole", "padded"])
@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt_oss", "bert", "bloom"])
def test_logits_with_and_without_padding(models, calls, name, padding):
    with torch.no_grad():
        assert_close(*(logits(model, padding) for model in models(name)))
    assert calls.count("attention") == (name != "bloom")


@pytest.mark.parametrize("name", ["mixtral", "gpt_oss"])
def test_gradients(models, calls, name):
    ours, theirs = models(name)
    for model in (ours, theirs):
        backward(logits(model, PADDING))
    for found, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(found.grad, expected.grad, 0.03)
    assert (calls.count("attention"), calls.count("experts")) == (2, 6)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation_from_padded_prompts(models, cache):
    found, expected = (
        model.generate(
            TOKENS.to(model.device), attention_mask=PADDING.to(model.device), max_new_tokens=3,
            cache_implementation=cache, disable_compile=True, pad_token_id=0, eos_token_id=None,
            output_logits=True, return_dict_in_generate=True,
        )
        for model in models("llama")
    )  # fmt: skip
    assert torch.equal(found.sequences, expected.sequences)
    assert_close(torch.stack(found.logits), torch.stack(expected.logits))


def test_what_the_kernels_lack_goes_to_pytorch_or_is_refused(models, calls):
    with torch.no_grad():
        assert_close(*(logits(model, PADDING) for model in models("mixtral", torch.float32)))
        assert logits(models("gpt2")[0].train(), None).isfinite().all()
        assert not calls
        with pytest.raises(NotImplementedError, match="soft cap or sinks.*torch.float32"):
            logits(models("gemma2", torch.float32)[0], None)


@pytest.mark.parametrize("name", ["mixtral", "gpt_oss"])
def test_experts_that_are_elsewhere_add_nothing(models, calls, name):
    ours, theirs = (model.model.layers[0].mlp.experts for model in models(name))
    device = ours.down_proj.device
    x, shares = torch.randn(4, 32, device=device).half(), torch.rand(4, 2, device=device)
    chosen = torch.tensor([[0, 3], [3, 3], [2, 0], [3, 2]], device=device)
    with torch.no_grad():
        expected = theirs(x.float(), chosen.clamp(max=2), shares * (chosen < 3))
        assert_close(ours(x, chosen, shares), expected)
    assert calls == ["experts"] * 2


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_quantized_layers_compute_what_their_rounded_weights_do(models, name):
    ours, theirs = models(name)
    quantize_layers(ours, group=32, skip=["*.v_proj"])
    layers = [key for key, each in ours.named_modules() if type(each) is QuantizedLinear]
    assert len(layers) == {"llama": 6, "gpt2": 4}[name]
    for key in layers:
        weight = theirs.get_submodule(key).weight
        groups = (weight.T if name == "gpt2" else weight).data.unflatten(1, (-1, 32))
        scales = (groups.abs().amax(-1, keepdim=True) / 7).half().float()
        groups.copy_((groups / scales).round() * scales)
    found, expected = (logits(model, PADDING) for model in (ours, theirs))
    assert_close(found, expected)
    backward(found), backward(expected)
    for key, parameter in ours.named_parameters():
        assert_close(parameter.grad, theirs.get_parameter(key).grad, 0.03)


def test_a_quantized_state_loads_only_where_it_fits(torch_device):
    def layer(dtype=torch.float16):
        return quantize_layers(torch.nn.Sequential(torch.nn.Linear(32, 8)).to(torch_device, dtype))

    saved, loaded, x = layer(), layer(), torch.ones(32, device=torch_device).half()
    loaded.load_state_dict(saved.state_dict())
    assert torch.equal(copy.deepcopy(loaded)(x), saved(x))
    with pytest.raises(ValueError, match="0.packed has the dtype float16, but the layer has bf"):
        layer(torch.bfloat16).load_state_dict(saved.state_dict())
    with pytest.raises(TypeError, match="0 has the type torch.float32"):
        layer(torch.float32)


def test_all_three_trace_without_a_break(models):
    model = quantize_layers(models("mixtral")[0])
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    with torch.no_grad():
        assert_close(logits(compiled, PADDING), logits(model, PADDING).float())
