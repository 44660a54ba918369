"""PyTorch's norms and softmax, served: what its own sample inputs leave out."""

import copy

import pytest

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
nn, aten = torch.nn, torch.ops.aten
pytestmark = pytest.mark.usefixtures("exact_torch")
FORMATS = [torch.contiguous_format, torch.channels_last]
TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}


def assert_as_stock(function, served, dtype=torch.float32, left=0):
    """`served` and `left` are how many calls we must take and leave."""
    wanted = function()
    wt.report(clear=True)
    with wt.enable(slower=True):
        results = function()
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(results, wanted, rtol=tolerance, atol=tolerance, check_stride=True)
    report = wt.report(clear=True)
    assert (report.served, report.left) == (served, left), str(report)


def step(layer, x):
    """The result, the gradients and the buffers afterwards."""
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    dy = torch.randn_like(x)

    def function():
        fresh, leaf = copy.deepcopy(layer), x.detach().requires_grad_()
        y = fresh(leaf)
        return y, torch.autograd.grad(y, [leaf, *fresh.parameters()], dy), list(fresh.buffers())

    return function


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_batch_norm_with_float32_parameters(dtype, memory_format, is_training):
    x = (torch.randn(3, 16, 2, 4) + 2).to(dtype, memory_format=memory_format)
    is_cudnns = x.is_cuda and dtype == torch.float16
    left = int(memory_format == torch.channels_last and (is_cudnns or not is_training))
    assert_as_stock(step(nn.BatchNorm2d(16).train(is_training), x), 2 - left, dtype, left)


@pytest.mark.parametrize("rows", [1, 300])
def test_the_gradient_of_rows_of_one_element_is_zero(rows):
    with wt.enable(slower=True):
        _, (dx, *_), _ = step(nn.LayerNorm(1), torch.randn(rows, 1))()
    assert wt.report().served == 2
    assert not dx.any()


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LayerNorm((2, 8)),
        lambda: nn.LayerNorm(8, bias=False),
        lambda: nn.LayerNorm(8, elementwise_affine=False),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.InstanceNorm2d(4),
        lambda: nn.Softmax(1),
        lambda: nn.LogSoftmax(-1),
    ],
)
def test_layers(make, dtype):
    assert_as_stock(step(make().to(dtype), torch.randn(3, 4, 2, 8, dtype=dtype)), 2, dtype)


def test_an_input_without_a_gradient_gets_none():
    layer, x, dy = nn.BatchNorm1d(8), torch.randn(5, 8), torch.randn(5, 8)
    assert_as_stock(lambda: torch.autograd.grad(layer(x), list(layer.parameters()), dy), 2)


@pytest.mark.parametrize(
    ("axes", "memory_format"),
    [((0,), FORMATS[0]), ((1, 0), FORMATS[0]), *(((0, -1, 2), each) for each in FORMATS)],
)
@pytest.mark.parametrize("keepdim", [False, True])
def test_sums_for_a_bias(axes, memory_format, keepdim):
    x = torch.randn(3, 8, 2, 4).to(memory_format=memory_format)
    assert_as_stock(lambda: x.sum(axes, keepdim), 1)


def test_other_sums_are_left():
    x = torch.randn(3, 4, 5)
    with wt.enable(slower=True):
        x.sum(1), x.sum((0, 1, 2)), x.mT.sum(0), x.sum(0, dtype=torch.float64)
    assert (wt.report().served, wt.report().left) == (0, 4)


@pytest.mark.parametrize(
    ("function", "shape", "is_left"),
    [
        (lambda x: x[1:].softmax(1), (4, 197), True),  # It starts inside 16 bytes.
        (lambda x: x.softmax(1), (4, 197), False),
        (lambda x: x.softmax(1), (4, 200), False),
        (lambda x: nn.functional.batch_norm(x, None, None, training=True), (2, 8, 4, 4), True),
        (lambda x: nn.functional.batch_norm(x, None, None, training=True), (32, 8), False),
        (lambda x: x.sum(0), (32, 8), True),
    ],
)
def test_the_kinds_that_lose_are_left(function, shape, is_left):
    with wt.enable(slower=False):
        function(torch.randn(shape))
    (call,) = wt.report().calls
    assert call.reason.startswith("slower") == is_left


@pytest.mark.emulator
def test_the_operators_that_only_a_gpu_has(run_python):
    """Each gets a CPU kernel that must not be reached, for ours to replace."""
    program = """
import torch, warpwright.torch as wt
aten, functional = torch.ops.aten, torch.nn.functional
torch.manual_seed(0)
x, dy, gain, bias = torch.randn(3, 8, 2, 8), torch.randn(3, 8, 2, 8), torch.randn(8), torch.randn(8)
x, dy = (each.to(memory_format=torch.channels_last) for each in (x, dy))
def stock(function, *leaves):
    leaves = [each.detach().requires_grad_() for each in leaves]
    y = function(*leaves)
    return [y, *torch.autograd.grad(y, leaves, dy)]
mean, variance, *running = (torch.ones(8) for _ in range(4))
wanted = stock(lambda x, gain: functional.rms_norm(x, [8], gain), x, gain)
training = lambda x, *rest: functional.batch_norm(x, mean, variance, *rest, True)
wanted += stock(training, x, gain, bias)
wanted += [mean, variance, functional.batch_norm(x, mean, variance, gain, bias)]

library = torch.library.Library("aten", "IMPL")
for name in ("_fused_rms_norm", "cudnn_batch_norm"):
    for each in (name, f"{name}_backward"):
        library.impl(each, lambda *_: 1 / 0, "CPU")
with wt.enable():
    y, rstd = aten._fused_rms_norm(x, [8], gain, None)
    assert rstd.shape == (3, 8, 2, 1)
    results = [y, *aten._fused_rms_norm_backward(dy, x, [8], rstd, gain, [True, True])]
    y, *saved, reserve = aten.cudnn_batch_norm(x, gain, bias, *running, True, 0.1, 1e-5)
    results += [y, *aten.cudnn_batch_norm_backward(x, dy, gain, *running, *saved, 1e-5, reserve)]
    results += [*running, aten.cudnn_batch_norm(x, gain, bias, *running, False, 0.1, 1e-5)[0]]
torch.testing.assert_close(results, wanted, rtol=1e-4, atol=1e-4)
"""
    run_python("-c", program)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_rms_norm(dtype):
    assert_as_stock(step(nn.RMSNorm(64).to(dtype), torch.randn(3, 5, 64, dtype=dtype)), 2, dtype)


@pytest.mark.gpu
def test_a_softmax_of_halves_in_float32():
    x, dy = torch.randn(5, 64, dtype=torch.float16, requires_grad=True), torch.randn(5, 64)

    def function():
        y = x.softmax(-1, torch.float32)
        return y, torch.autograd.grad(y, x, dy)

    assert_as_stock(function, 2, torch.float16)


@pytest.mark.gpu
@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_cudnn_can_differentiate_our_batch_norm(dtype, memory_format):
    x = torch.randn(16, 64, 14, 14).to(dtype, memory_format=memory_format).requires_grad_()
    layer, dy = nn.BatchNorm2d(64), torch.randn_like(x)
    with wt.enable(slower=True):
        y = layer(x)
    ours, stock = (torch.autograd.grad(each, x, dy) for each in (y, layer(x)))
    torch.testing.assert_close(ours, stock, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])
