"""Under torch.compile, a layer's bias, activation and residual become our kernel's epilogue."""

import math

import pytest

torch = pytest.importorskip("torch")

from torch._dynamo.backends.common import aot_autograd  # noqa: E402
from torch._inductor import config  # noqa: E402
from torch._inductor.decomposition import select_decomp_table  # noqa: E402
from torch.nn import functional  # noqa: E402

import warpwright.torch as wt  # noqa: E402


@pytest.fixture
def operands(torch_device):
    torch.manual_seed(0)
    shapes = (2, 3, 16), (8, 16), (8,), (2, 3, 8)
    return [torch.randn(shape).to(torch_device, torch.float16) / 2 for shape in shapes]


@pytest.fixture
def compile_graphs():
    """Inductor's graphs and our pass, without the C++ compiler. Also lists what was fused."""
    torch._dynamo.reset()
    fused = []

    def compiler(module, _):
        config.post_grad_custom_post_pass(module.graph)
        module.graph.lint()
        module.recompile()
        for node in module.graph.find_nodes(
            op="call_function", target=torch.ops.warpwright.linear.detached
        ):
            bias, residual, activation = node.args[2:]
            fused.append((bias is not None, activation, residual is not None))
        return torch._functorch.aot_autograd.make_boxed_func(module)

    backend = aot_autograd(fw_compiler=compiler, decompositions=select_decomp_table())
    with wt.enable():
        yield lambda function, **options: (
            torch.compile(function, backend=backend, **options),
            fused,
        )


def written_gelu(z):
    return 0.5 * z * (1 + torch.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z.pow(3.0))))


def layers(x, w, b, r):
    def z():
        return functional.linear(x, w, b)

    read_twice = z()
    return {
        (True, "relu", True): r + z().relu(),
        (True, "gelu_exact", False): functional.gelu(z()),
        (False, "gelu", True): functional.gelu(x @ w.T, approximate="tanh") + r,
        (True, "gelu", False): written_gelu(x @ w.T + b),
        (True, "silu", False): functional.silu(z()) * r,
        (False, "none", True): x @ w.T + r,
        (True, "silu", True): (lambda y: y * y.sigmoid() + r)(z()),
        (False, "relu", False): (x @ w.T).relu() + b,
        "another activation": (lambda y: y * (1.702 * y).sigmoid())(z()),
        "a sum that is read again": functional.gelu(read_twice) * read_twice,
        "a scaled residual": torch.add(z(), r, alpha=2),
        "a wider residual": z() + r.float(),
        "a residual that broadcasts": z() + r[:1],
        "a transposed residual": r.mT.contiguous().mT + z(),
        "a row of another matrix": ((x @ w.T).view(8, 6) + b[:6]).relu(),
        "a scaled product": torch.addmm(b, x[0], w.T, alpha=2).relu(),
    }


def test_what_is_fused_and_what_is_not(compile_graphs, operands):
    compiled, fused = compile_graphs(layers)
    found, expected = compiled(*operands), layers(*operands)
    assert sorted(fused) == sorted(key for key in expected if isinstance(key, tuple))
    for key, value in expected.items():
        torch.testing.assert_close(found[key], value, atol=4e-3, rtol=4e-3, check_stride=True)


def block(x, w, b, r):
    hidden = functional.linear(x, w, b).relu()
    return functional.linear(functional.gelu(hidden @ w), w, b) + r


def test_training_with_dynamic_shapes_keeps_what_the_backward_pass_reads(compile_graphs, operands):
    x, w, b, r = (each.requires_grad_() for each in operands)
    for each in (x, r):
        torch._dynamo.mark_dynamic(each, 1)
    compiled, fused = compile_graphs(block)
    found, expected = (torch.autograd.grad(f(x, w, b, r), operands, r) for f in (compiled, block))
    torch.testing.assert_close(found, expected, atol=2e-2, rtol=1e-2)
    forward, backward = [(True, "relu", False), (True, "none", True)], [(False, "none", True)]
    assert fused == forward + backward  # The shared weight's gradients add up.


def test_inductor_runs_it_after_the_users_own_pass(operands):
    seen = []
    with config.patch(post_grad_custom_post_pass=seen.append):
        with wt.enable():
            wt.report(clear=True)
            found = torch.compile(block)(*operands)
            calls = wt.report().calls
        assert config.post_grad_custom_post_pass == seen.append
    torch.testing.assert_close(found, block(*operands), atol=1e-2, rtol=1e-2)
    assert len(seen) == 1
    assert sum(each.served for each in calls if "linear" in each.operator) == 3 == len(calls)
