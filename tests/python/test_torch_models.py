"""Whole models under enable(), beside stock PyTorch."""

import contextlib
import copy
import statistics
import time
from functools import partial

import pytest

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("exact_torch")


def served_operators():
    return {each.operator.removeprefix("aten::") for each in wt.report().calls if each.served}


def on_the_hub(name):
    """The test is skipped on a machine that has neither the network nor a cached copy."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "config.json")
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip(f"needs {name} from the model hub, which is out of reach")
    return name


def test_distilgpt2_gives_stocks_tokens(torch_device):
    transformers, name = pytest.importorskip("transformers"), on_the_hub("distilbert/distilgpt2")
    with torch.device("cpu"):
        model = transformers.AutoModelForCausalLM.from_pretrained(name).to(torch_device)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The capital", return_tensors="pt")
    tokens = model.generate(**prompt.to(torch_device), max_new_tokens=3, do_sample=False)
    # One pass predicts each of stock's tokens from those before it, for a third of the time.
    with torch.no_grad():
        wanted = model(tokens[:, :-1]).logits
        with wt.enable():
            logits = model(tokens[:, :-1]).logits
    assert logits.argmax(-1)[0, -3:].tolist() == tokens[0, -3:].tolist()
    torch.testing.assert_close(logits, wanted, rtol=1e-4, atol=1e-3)
    assert {"addmm", "mm"} <= served_operators()


def test_resnet_18_gives_stocks_classes():
    timm, name = pytest.importorskip("timm"), on_the_hub("timm/resnet18.a1_in1k")
    model = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
    image = nn.functional.interpolate(torch.randn(1, 3, 8, 8), 32, mode="bilinear")
    with torch.inference_mode():
        wanted = model(image)
        with wt.enable():
            scores = model(image)
    assert scores.topk(5).indices.tolist() == wanted.topk(5).indices.tolist()
    torch.testing.assert_close(scores, wanted, rtol=1e-3, atol=1e-3)
    assert {"convolution", "max_pool2d_with_indices", "addmm"} <= served_operators()


class Transformer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attend, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        layers = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU()
        self.feed = nn.Sequential(*layers, nn.Linear(2 * width, width))
        self.classify = nn.Linear(width, 4)

    def forward(self, x):
        heads = self.attend(x).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return self.classify((x + self.feed(x)).mean(1))


def convnet(width):
    first = nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)
    last = nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 4)
    return nn.Sequential(*first, nn.Conv2d(width, width, 3), *last)


def train(model, x, steps, in_16_bits):
    """The losses."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.5), []
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=in_16_bits):
            loss = nn.functional.cross_entropy(model(x).float(), torch.arange(len(x)) % 4)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


@pytest.mark.parametrize("in_16_bits", [False, True])
@pytest.mark.parametrize("make", [convnet, Transformer])
def test_training_follows_stock_pytorch(make, in_16_bits, torch_device):
    width, batch, steps = (64, 32, 200) if torch_device == "cuda" else (16, 4, 3)
    x, model = torch.randn((batch, 3, 6, 6) if make is convnet else (batch, 5, width)), make(width)
    wanted = train(copy.deepcopy(model), x, steps, in_16_bits)
    with wt.enable(slower=True):
        losses = train(model, x, steps, in_16_bits)
    worst = max(abs(ours - theirs) for ours, theirs in zip(losses, wanted, strict=True))
    print(f"loss from {wanted[0]:.4f} to {wanted[-1]:.4f}, and ours at most {worst:.1e} from it")
    assert losses[-1] < losses[0]
    assert worst < (2e-2 if in_16_bits else 2e-3)
    assert wt.report().served >= 6 * steps


@pytest.mark.gpu
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last, None])
def test_a_steps_peak_memory_grows_by_at_most_5_percent(memory_format):
    if memory_format is None:
        model, x = nn.Sequential(Transformer(256)), torch.randn(64, 512, 256)
    else:
        model = pytest.importorskip("timm").create_model("resnet18").to(memory_format=memory_format)
        x = torch.randn(64, 3, 224, 224).to(memory_format=memory_format)
    peaks = []
    for scope in (contextlib.nullcontext, wt.enable):
        with scope():
            train(model, x, 1, True)
            torch.cuda.reset_peak_memory_stats()
            train(model, x, 1, True)
        peaks.append(torch.cuda.max_memory_allocated() / 2**20)
    print(f"peak memory: stock {peaks[0]:.0f} MiB, served {peaks[1]:.0f} MiB\n{wt.report()}")
    assert wt.report().served > 0
    assert peaks[1] <= 1.05 * peaks[0]


def channels_last(*shape):
    return torch.randn(shape).to(memory_format=torch.channels_last)


CALLS = {
    "mm": lambda: (torch.mm, torch.randn(128, 128), torch.randn(128, 128)),
    "linear": lambda: (nn.functional.linear, *torch.randn(2, 128, 128), torch.randn(128)),
    "bmm": lambda: (torch.bmm, *torch.randn(2, 4, 64, 64)),
    "conv": lambda: (torch.conv2d, channels_last(2, 64, 16, 16), channels_last(64, 64, 3, 3)),
    "pool": lambda: (lambda x: nn.functional.max_pool2d(x, 3, 2, 1), channels_last(2, 64, 16, 16)),
    "attention": lambda: (
        nn.functional.scaled_dot_product_attention,
        *torch.randn(3, 2, 4, 128, 64),
    ),
    "layer_norm": lambda: (
        lambda x, *parameters: nn.functional.layer_norm(x, [768], *parameters),
        torch.randn(128, 768),
        *torch.randn(2, 768),
    ),
}
# Their backward passes are PyTorch's. The last two are too small for us, and only pass through.
COPIES = {
    "cast": lambda x: x.float,
    "permute": lambda x: x.transpose(1, 2).contiguous,
    "transpose": lambda x: x.mT.contiguous,
    "cat": lambda x: partial(torch.cat, x.chunk(2, -1), -1),
    "small cast": lambda x: x[0, 0].float,
    "small cat": lambda x: partial(torch.cat, x[0, 0].chunk(2, -1), -1),
}
# Only the first two are for us.
ARITHMETIC = {
    "broadcast mul": lambda x: partial(torch.mul, x, x[0]),
    "broadcast add_": lambda x: partial(x.add_, x[0].clone()),
    "dense mul": lambda x: partial(torch.mul, x, x),
    "small mul": lambda x: partial(torch.mul, x[:8], x[0]),
    "add of a number": lambda x: partial(torch.add, x[0], 1),
}


def host_microseconds(name, call):
    """Ours and stock's."""

    def microseconds():
        call()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(50):  # Too few to fill the driver's queue.
            call()
        return (time.perf_counter() - start) / 50 * 1e6

    samples = []
    with torch._C.DisableTorchFunction(), torch.autograd.set_multithreading_enabled(False):
        for _ in range(21):
            theirs = microseconds()
            with wt.enable(slower=True):
                samples.append((microseconds(), theirs))
    ours, theirs = map(statistics.median, zip(*samples, strict=True))
    print(f"host time of {name}: with enable() {ours:.2f} us, stock {theirs:.2f} us")
    return ours, theirs


@pytest.mark.gpu
@pytest.mark.parametrize("name", COPIES)
def test_a_copy_costs_the_host_no_more_than_stocks(name):
    call = COPIES[name](torch.randn(4, 8, 128, 128).bfloat16())
    ours, theirs = host_microseconds(name, call)
    is_served = not name.startswith("small")
    assert (wt.report().served > 0) == is_served
    assert ours <= theirs * (1 if is_served else 1.1)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_costs_the_host_no_more_than_stocks(name):
    call = ARITHMETIC[name](torch.randn(1024, 1024).bfloat16())
    ours, theirs = host_microseconds(name, call)
    is_served = name.startswith("broadcast")
    assert (wt.report().served > 0) == is_served
    assert ours <= theirs * (1 if is_served else 1.1)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_served_call_costs_the_host_no_more_than_stocks(name, direction):
    function, *tensors = CALLS[name]()
    tensors = [each.bfloat16().requires_grad_(direction == "backward") for each in tensors]
    y = function(*tensors)
    dy = torch.ones_like(y)

    if direction == "forward":
        call = partial(function, *tensors)
    else:
        call = partial(torch.autograd.grad, y, tensors, dy, retain_graph=True)
    ours, theirs = host_microseconds(f"{name}, {direction}", call)
    assert wt.report().served >= 21 * 50
    assert ours <= theirs
