"""The functions of warpwright.torch against stock PyTorch, on the emulator or a GPU."""

import functools
import re
from pathlib import Path

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("exact_torch")


def assert_same_gradients(ours, theirs, *inputs):
    results = []
    for function in (theirs, ours):
        assert wt.report(clear=True).served == 0
        leaves = [each.detach().requires_grad_() for each in inputs]
        output = function(*leaves)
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
    assert wt.report().served >= 1


@pytest.mark.parametrize("mode", ["max", "average"])
def test_pool(mode):
    stock = nn.MaxPool2d(3, 2, 1) if mode == "max" else nn.AvgPool2d(3, 2, 1, False, False)
    assert_same_gradients(lambda x: wt.pool(x, 3, 2, 1, mode), stock, torch.randn(2, 3, 5, 6))


def test_two_ranks_end_with_the_same_weights(run_python, torch_device):
    example = Path(__file__).parents[2] / "examples/python/data_parallel.py"
    small = ["--steps=3", "--batch=4", "--width=2"] * (torch_device == "cpu")
    # The launcher takes a free port itself. One that we chose could be taken before it binds it.
    place = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    launcher = "-m", "torch.distributed.run", *place, "--nproc-per-node=2"
    output = run_python(*launcher, example, *small, GLOO_SOCKET_IFNAME="lo")
    first, second = re.findall(r"loss (\S+) to (\S+), weights (\S+)", output)
    assert float(first[1]) < float(first[0]) != float(second[0])
    assert first[2] == second[2]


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


def test_linear_takes_a_vector_of_weights():
    assert_same_gradients(wt.linear, nn.functional.linear, torch.randn(2, 4), torch.randn(4))


def test_a_lazily_negated_view_is_refused():
    negated = torch.tensor([[1 + 2j]]).conj().imag
    with pytest.raises(ValueError, match="a is a lazily negated view"):
        ww.matmul(negated, torch.ones(1, 1))


def test_a_function_serves_its_own_passes_and_no_others():
    x, weight, other = (torch.randn(3, 3, requires_grad=True) for _ in range(3))
    (wt.matmul(x @ other, weight) @ other).sum().backward()
    assert not wt.is_enabled()
    assert (wt.report().served, wt.report().left) == (3, 0)


def test_conv_transpose():
    def bound(function):
        return lambda *tensors: function(*tensors, 2, 1, 1, 2)

    tensors = torch.randn(2, 4, 3, 3), torch.randn(4, 3, 3, 3), torch.randn(6)
    assert_same_gradients(bound(wt.conv_transpose), bound(torch.conv_transpose2d), *tensors)
    assert wt.report().served >= 2


def test_pool_refuses_forward_mode_and_is_not_zero():
    x, forward_ad = torch.randn(1, 2, 4), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode"):
        wt.pool(forward_ad.make_dual(x, x), 2)


ACTIVATIONS = {
    None: nn.Identity(),
    "relu": nn.ReLU(),
    "gelu": nn.GELU("tanh"),
    "gelu_exact": nn.GELU(),
    "silu": nn.SiLU(),
}


def layers(activation, gate):
    """Ours, and the same in PyTorch's operators. The residual may be left out."""

    def ours(x, weight, bias, residual=None):
        return wt.linear(x, weight, bias, activation=activation, gate=gate, residual=residual)

    def theirs(x, weight, bias, residual=0):
        z, up = nn.functional.linear(x, weight, bias), 1
        if gate is not None:
            z, up = (
                z.chunk(2, -1) if gate == "concatenated" else z.unflatten(-1, (-1, 2)).unbind(-1)
            )
        return ACTIVATIONS[activation](z) * up + residual

    return ours, theirs


def operands(gate, has_residual=True, dtype=torch.float32):
    shapes = (2, 3, 16), (16, 16), (16,), (2, 3, 8 if gate else 16)
    return [torch.randn(shape, dtype=dtype) / 2 for shape in shapes[: 3 + has_residual]]


FUSIONS = [
    (None, None, True),
    ("relu", None, False),
    ("relu", None, True),
    ("gelu", None, True),
    ("gelu_exact", "interleaved", False),
    ("silu", "concatenated", True),
]


@pytest.mark.parametrize(("activation", "gate", "has_residual"), FUSIONS)
def test_the_fused_linear_is_one_kernel_without_gradients(activation, gate, has_residual):
    (ours, theirs), tensors = layers(activation, gate), operands(gate, has_residual, torch.float16)
    wanted = theirs(*(each.double() for each in tensors)).half()
    torch.testing.assert_close(ours(*tensors), wanted, rtol=1e-3, atol=1e-3)
    assert (wt.report().served, wt.report().left) == (1, 0)


@pytest.mark.parametrize(("activation", "gate", "has_residual"), FUSIONS)
def test_the_fused_linear_has_gradients(activation, gate, has_residual):
    assert_same_gradients(*layers(activation, gate), *operands(gate, has_residual))
    assert (wt.report().served, wt.report().left) == (3, 0)


@pytest.mark.parametrize(("activation", "gate", "has_residual"), FUSIONS[:2] + FUSIONS[-1:])
def test_the_fused_linear_has_higher_and_forward_derivatives(activation, gate, has_residual):
    ours = layers(activation, gate)[0]
    tensors = [each.requires_grad_() for each in operands(gate, has_residual, torch.float64)]
    assert torch.autograd.gradcheck(ours, tensors, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, tensors, fast_mode=True)


def test_the_fused_linear_takes_what_its_kernel_does_not():
    ours, theirs = layers("silu", "concatenated")
    x, weight, bias, residual = operands("concatenated")
    for tensors in [
        (x, weight, bias, residual),
        (x[:0], weight, bias),
        (x, weight, bias, residual[0]),
    ]:
        torch.testing.assert_close(ours(*tensors), theirs(*tensors))
    assert ours(*(each.to("meta") for each in (x, weight, bias))).shape == (2, 3, 8)
    mapped = (torch.vmap(each, (0, None, None)) for each in (ours, theirs))
    torch.testing.assert_close(*(each(x, weight, bias) for each in mapped))
    with pytest.raises(ValueError, match="activation is 'tanh', but it must be one of"):
        wt.linear(x, weight, activation="tanh")
    with pytest.raises(ValueError, match="weight has 3 rows, but a gate"):
        wt.linear(x.half(), weight[:3].half(), gate="interleaved")


@pytest.mark.parametrize("activation", [None, "gelu"])
def test_the_fused_linear_follows_autocast(activation, torch_device):
    tensors = [each.requires_grad_() for each in operands(None)]
    with torch.autocast(torch_device, torch.bfloat16):
        ours, theirs = (each(*tensors) for each in layers(activation, None))
    gradients = (torch.autograd.grad(each.sum(), tensors) for each in (ours, theirs))
    torch.testing.assert_close(*zip((ours, theirs), gradients, strict=True), rtol=3e-2, atol=3e-2)


def test_a_frozen_fused_linear_does_not_keep_its_input():
    _, weight, bias, x = operands(None)
    hidden = x.requires_grad_().clone()
    hidden += wt.linear(hidden, weight, bias, activation="relu")
    wanted = x + nn.functional.linear(x, weight, bias).relu()
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in (hidden, wanted)))


def test_the_functions_compile_and_are_counted(torch_device):
    def model(linear, conv, pool):
        return lambda x, weight, bias, taps: pool(conv(linear(x, weight, bias, x), taps), 2)

    fused, unfused = layers("gelu", None)
    backend = "inductor" if torch_device == "cuda" else "aot_eager"
    ours = torch.compile(model(fused, wt.conv, wt.pool), fullgraph=True, backend=backend)
    tensors = *operands(None, False), torch.randn(2, 3, 3)
    assert_same_gradients(ours, model(unfused, torch.conv1d, torch.max_pool1d), *tensors)
    assert wt.report().served == 3
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        fused(*tensors[:3])
    assert counter.get_total_flops() == 2 * 6 * 16 * 16
