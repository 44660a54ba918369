"""warpwright.torch against stock PyTorch: CPU tensors on the emulator, or CUDA tensors."""

import copy
import functools
import re
import socket
from pathlib import Path

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def exact_float32(torch_device):
    torch.manual_seed(0)
    with torch.device(torch_device), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_same_gradients(ours, theirs, *inputs):
    results = []
    for function in (ours, theirs):
        leaves = [each.detach().requires_grad_() for each in inputs]
        output = function(*leaves)
        leaves += function.parameters() if isinstance(function, nn.Module) else []
        results.append((output, torch.autograd.grad(output.square().sum() + output.sum(), leaves)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_it_can_be_imported_before_pytorch(run_python):
    run_python("-c", "import warpwright.torch")


def test_plain_functions_take_tensors():
    a, b = torch.randn(5, 8, dtype=torch.bfloat16), torch.randn(3, 8, dtype=torch.bfloat16)
    with torch.no_grad():
        torch.testing.assert_close(ww.matmul(a, nn.Parameter(b).T), a @ b.T)
    assert ww.matmul(a[0], b[0]).shape == ()
    assert ww.linear(a, b, dtype=torch.float32).dtype == torch.float32
    with pytest.raises(TypeError, match="b has the type complex64"):
        ww.matmul(a, b.T.to(torch.complex64))
    with pytest.raises((TypeError, ValueError), match="^b "):
        ww.matmul(a, b.T.to("meta"))


@pytest.mark.parametrize(
    ("left", "right"),
    [((4, 5), (5, 3)), ((5,), (2, 5, 3)), ((2, 1, 4, 5), (2, 5, 3)), ((2, 4, 5), (5,))],
)
def test_matmul(left, right):
    assert_same_gradients(wt.matmul, torch.matmul, torch.randn(left), torch.randn(right))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(5, 3), (2, 4, 5)),
        (lambda: nn.Linear(5, 3, bias=False), (5,)),
        (lambda: nn.Linear(5, 3), (0, 5)),
        (lambda: nn.Conv1d(2, 3, 2, padding="same"), (2, 2, 6)),
        (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), (2, 4, 5, 6)),
        (lambda: nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), (2, 4, 4)),
        (lambda: nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last), (2, 2, 4, 4)),
        (lambda: nn.Conv2d(2, 3, 3), (0, 2, 4, 4)),
        (lambda: nn.Conv3d(2, 2, 2, bias=False), (1, 2, 3, 3, 3)),
        (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2), (2, 4, 3, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_swapped_layers(make, shape):
    stock = make()
    ours = wt.swap_layers(copy.deepcopy(stock))
    assert type(ours).__module__.startswith("warpwright")
    assert_same_gradients(ours, stock, torch.randn(shape))


@pytest.mark.parametrize("mode", ["max", "average"])
def test_pool(mode):
    stock = nn.MaxPool2d(3, 2, 1) if mode == "max" else nn.AvgPool2d(3, 2, 1, False, False)
    assert_same_gradients(lambda x: wt.pool(x, 3, 2, 1, mode), stock, torch.randn(2, 3, 5, 6))


def test_swapping_keeps_parameters_hooks_and_subclasses():
    class Own(nn.Linear): ...

    model = nn.Sequential(nn.Linear(2, 2), Own(2, 2))
    parameters, calls = list(model.parameters()), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    assert wt.swap_layers(model) is model
    assert [type(layer) for layer in model] == [wt.Linear, Own]
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    model(torch.randn(1, 2))
    assert calls == [1]


def test_second_derivatives():
    def penalty(model):
        def function(x):
            (slope,) = torch.autograd.grad(model(x).tanh().sum(), x, create_graph=True)
            return torch.autograd.grad(slope.square().sum(), model[0].weight, create_graph=True)[0]

        return function

    stock = nn.Sequential(nn.Conv1d(2, 2, 2), nn.Linear(3, 2))
    ours = wt.swap_layers(copy.deepcopy(stock))
    assert_same_gradients(penalty(ours), penalty(stock), torch.randn(2, 2, 4))


def test_autocast(torch_device):
    stock = nn.Sequential(nn.Conv1d(2, 2, 2), nn.Linear(8, 8))
    ours, x = wt.swap_layers(copy.deepcopy(stock)), torch.randn(2, 2, 9)
    with torch.autocast(torch_device, torch.bfloat16):
        y = ours(x)
        torch.testing.assert_close(y, stock(x), rtol=2e-2, atol=2e-2)
    y.sum().backward()
    assert ours[0].weight.grad.dtype == torch.float32


def test_operators_keep_pytorchs_rules():
    def leaf(*shape):
        return torch.randn(shape, requires_grad=True)

    ops, geometry = torch.ops.warpwright, ([1, 2], [1, 0], [1, 1], 1, True)
    for operator, arguments in [
        (ops.linear, (leaf(2, 3), leaf(4, 3), leaf(4))),
        (ops.conv, (leaf(2, 2, 3, 4), leaf(3, 2, 2, 2), None, *geometry)),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_torch_compile(torch_device):
    stock = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    backend = "inductor" if torch_device == "cuda" else "aot_eager"
    ours = torch.compile(wt.swap_layers(copy.deepcopy(stock)), fullgraph=True, backend=backend)
    for batch in (2, 3):
        assert_same_gradients(ours, stock, torch.randn(batch, 2, 4, 4))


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


@pytest.mark.parametrize("make", [convnet, Transformer])
def test_training_follows_stock_pytorch(make, torch_device):
    width, batch, steps = (64, 32, 60) if torch_device == "cuda" else (4, 4, 4)
    x = torch.randn((batch, 3, 6, 6) if make is convnet else (batch, 5, width))
    labels, stock = torch.arange(batch) % 4, make(width)
    curves = []
    for model in (wt.swap_layers(copy.deepcopy(stock)), stock):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
        losses = []
        for _ in range(steps):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        curves.append(losses)
    print(f"loss from {curves[1][0]:.5f} to {curves[0][-1]:.5f}; stock {curves[1][-1]:.5f}")
    assert curves[0][-1] < curves[0][0]
    assert curves[0] == pytest.approx(curves[1], rel=2e-3)


def test_two_ranks_end_with_the_same_weights(run_python, torch_device):
    example = Path(__file__).parents[2] / "examples/python/data_parallel.py"
    small = ["--steps=3", "--batch=4", "--width=2"] * (torch_device == "cpu")
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    launcher = "-m", "torch.distributed.run", *place, "--nproc-per-node=2"
    output = run_python(*launcher, example, *small, GLOO_SOCKET_IFNAME="lo")
    first, second = re.findall(r"loss (\S+) to (\S+), weights (\S+)", output)
    assert float(first[1]) < float(first[0]) != float(second[0])
    assert first[2] == second[2]


def test_a_layer_follows_settings_that_are_changed_later():
    stock = nn.Conv2d(2, 2, 3, padding=1)
    stock.dilation = stock.padding = (2, 2)
    assert_same_gradients(wt.swap_layers(copy.deepcopy(stock)), stock, torch.randn(1, 2, 5, 5))


@pytest.mark.parametrize(
    "options", [{"padding": "same", "dilation": (3, 2)}, {"padding": "valid"}, {"stride": (2,)}]
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_conv_takes_pytorchs_spellings(options):
    ours, stock = (functools.partial(each, **options) for each in (wt.conv, nn.functional.conv2d))
    assert_same_gradients(ours, stock, torch.randn(1, 2, 5, 6), torch.randn(3, 2, 2, 3))


@pytest.mark.parametrize(
    ("weight", "bias"), [((3, 4), (1, 3)), ((3, 4), (2, 1)), ((3, 4), ()), ((3, 4), (1,))]
)
def test_linear_broadcasts_its_bias(weight, bias):
    tensors = torch.randn(2, 4), torch.randn(weight), torch.randn(bias)
    assert_same_gradients(wt.linear, nn.functional.linear, *tensors)


def test_a_bias_cannot_widen_the_result():
    with pytest.raises(RuntimeError, match="shape"):
        wt.linear(torch.randn(2, 3), torch.randn(1, 3), torch.randn(5))


def test_linear_takes_a_vector_of_weights():
    assert_same_gradients(wt.linear, nn.functional.linear, torch.randn(2, 4), torch.randn(4))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("make", [nn.Linear, nn.Conv1d, nn.ConvTranspose1d])
def test_a_frozen_layer_does_not_keep_its_input(make, compiles):
    stock = make(3, 3, 1).requires_grad_(False)
    ours = wt.swap_layers(copy.deepcopy(stock))
    ours = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiles else ours

    def in_place(x):
        x = x.clone()
        x += ours(x)
        return x

    assert_same_gradients(in_place, lambda x: x + stock(x), torch.randn(2, 3, 3))


def test_forward_mode_is_refused_and_not_zero():
    layer, x = wt.swap_layers(nn.Linear(4, 3)), torch.randn(2, 4)
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        torch.func.jvp(layer.requires_grad_(False), (x,), (x,))
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode"):
        layer(forward_ad.make_dual(x, x))


def test_meta_tensors_give_shapes():
    layer = wt.swap_layers(nn.Linear(4, 3, device="meta"))
    assert layer(torch.empty(2, 4, device="meta")).shape == (2, 3)


def test_a_lazily_negated_view_is_refused():
    negated = torch.tensor([[1 + 2j]]).conj().imag
    with pytest.raises(ValueError, match="a is a lazily negated view"):
        ww.matmul(negated, torch.ones(1, 1))
