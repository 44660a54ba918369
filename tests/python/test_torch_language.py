"""The served operators of language models: attention, and scaled and grouped products."""

import contextlib

import pytest

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
aten, functional = torch.ops.aten, torch.nn.functional
pytestmark = pytest.mark.usefixtures("exact_torch")


@contextlib.contextmanager
def serving(operator, calls=1):
    wt.report(clear=True)
    with wt.enable(slower=True):
        yield
    report = wt.report()
    assert sum(each.served for each in report.calls if operator in each.operator) == calls, report


def heads(length, count=2):
    """As a model makes them, with the heads inside the rows."""
    return torch.randn(2, length, count, 32, dtype=torch.float16).transpose(1, 2)


def attend(q, k, v, **options):
    """The result and the gradients, in the type of the operands."""
    leaves = [each.detach().requires_grad_() for each in (q, k, v)]
    o = functional.scaled_dot_product_attention(*leaves, **options)
    return o, *torch.autograd.grad(o.square().sum(), leaves)


def assert_near(results, exact):
    wanted = [each.half() for each in exact]
    torch.testing.assert_close(list(results), wanted, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True, "scale": 0.3}, {"is_causal": True, "enable_gqa": True}]
)
def test_attention(options):
    q, k, v = heads(32, 4 if "enable_gqa" in options else 2), heads(32), heads(32)
    strides = [each.stride() for each in attend(q, k, v, **options)]
    with serving("attention", 2):
        results = attend(q, k, v, **options)
    assert_near(results, attend(q.double(), k.double(), v.double(), **options))
    assert [each.stride() for each in results] == strides


def test_decoding_with_padding():
    q, k, v = heads(1), heads(24), heads(24)
    mask = (torch.arange(24) < torch.tensor([[24], [9]]))[:, None, None]
    with serving("attention"):
        o = functional.scaled_dot_product_attention(q, k, v, mask)
    exact = functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), mask)
    assert_near([o], [exact])


BACKENDS = {
    "flash": ({}, "causal_lower_right"),
    "cudnn": ({"attn_bias": None, "compute_log_sumexp": True}, "causal_upper_left"),
    "efficient": ({"attn_bias": None, "compute_log_sumexp": True}, "causal_upper_left"),
}


@pytest.mark.emulator
def test_the_gpus_operators_on_the_emulator(run_python):
    """They have no kernel for the CPU, so one is made up, in a process of its own."""
    run_python(__file__)


def check_the_gpus_operators():
    torch.manual_seed(0)
    library = torch.library.Library("aten", "IMPL")
    for name in BACKENDS:
        for suffix in ("", "_backward"):
            library.impl(f"_scaled_dot_product_{name}_attention{suffix}", pytest.fail, "CPU")
    q, k, v = (heads(length).requires_grad_() for length in (32, 40, 40))
    for name, (options, alignment) in BACKENDS.items():
        operator = getattr(aten, f"_scaled_dot_product_{name}_attention")
        with serving(name, 2):
            results = operator(q, k, v, is_causal=True, **options)
            gradients = torch.autograd.grad(results[0].square().sum(), (q, k, v))
        mask = torch.ones(32, 40).tril(8 if alignment == "causal_lower_right" else 0).bool()
        exact = attend(q.double(), k.double(), v.double(), attn_mask=mask)
        assert_near([results[0], *gradients], exact)
        promised = operator(*(each.to("meta") for each in (q, k, v)), is_causal=True, **options)
        assert list(map(layout, results)) == list(map(layout, promised))


def layout(value):
    return (value.shape, value.stride(), value.dtype) if isinstance(value, torch.Tensor) else value


@pytest.mark.gpu
@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("ours", ["forward", "backward"])
def test_either_pass_of_attention_may_be_pytorchs(name, ours):
    operator = getattr(aten, f"_scaled_dot_product_{name}_attention")
    q, k, v = (heads(length).requires_grad_() for length in (64, 96, 96))
    runs = []
    for served in (ours, None):
        with serving(name) if served == "forward" else contextlib.nullcontext():
            results = operator(q, k, v, is_causal=True, **BACKENDS[name][0])
        with serving(name) if served == "backward" else contextlib.nullcontext():
            gradients = torch.autograd.grad(results[0].square().sum(), (q, k, v))
        runs.append((*gradients, *results))
    torch.testing.assert_close(runs[0][:5], runs[1][:5], rtol=2e-2, atol=2e-2)
    assert list(map(layout, runs[0])) == list(map(layout, runs[1]))


@pytest.mark.parametrize("recipe", ["tensor", "row", "block"])
@pytest.mark.parametrize("operator", ["_scaled_mm", "_scaled_mm_v2"])
def test_scaled_products(recipe, operator, torch_device):
    m, n, k = (8, 128, 512) if recipe == "block" else (8, 16, 32)
    a, b = (torch.randint(-2, 3, (rows, k)).to(torch.float8_e4m3fn) for rows in (m, n))
    shapes = {"tensor": [(), ()], "row": [(m, 1), (1, n)], "block": [(m, 4), (4, 1)]}[recipe]
    scales = [(2.0 ** torch.randint(-2, 2, shape[::-1])).t() for shape in shapes]
    if recipe == "row":
        scales = [each.clone(memory_format=torch.contiguous_format) for each in scales]
    per_a, per_b = scales
    if recipe == "block":
        per_a, per_b = per_a.repeat_interleave(128, 1), per_b.repeat_interleave(128, 0)
    wanted = ((a.double() * per_a) @ (b.double().T * per_b)).bfloat16()

    def multiply():
        if operator == "_scaled_mm":
            return torch._scaled_mm(a, b.T, *scales, out_dtype=torch.bfloat16)
        kinds = {"tensor": (0, 0), "row": (1, 1), "block": (4, 5)}[recipe]
        of_a, of_b = map(functional.ScalingType, kinds)
        return functional.scaled_mm(a, b.T, scales[0], of_a, scales[1], of_b)

    if torch_device == "cuda":
        torch.testing.assert_close(multiply(), wanted)
    elif not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{operator}", "CPU"):
        pytest.skip("PyTorch has it only for CUDA")
    with serving(operator):
        torch.testing.assert_close(multiply(), wanted)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_grouped_products(is_transposed):
    x = torch.randint(-2, 3, (24, 16)).bfloat16().requires_grad_()
    weights = torch.randint(-2, 3, (3, 16, 32)).bfloat16()
    weights = (weights.mT.contiguous().mT if is_transposed else weights).requires_grad_()
    ends, dy = (
        torch.tensor([8, 8, 24], dtype=torch.int32),
        torch.randint(-2, 3, (24, 32)).bfloat16(),
    )
    with serving("_grouped_mm", 3):
        y = torch._grouped_mm(x, weights, ends)
        gradients = torch.autograd.grad(y, (x, weights), dy)
    wanted = torch.cat([x[:8] @ weights[0], x[8:] @ weights[2]])
    torch.testing.assert_close(
        (y, gradients), (wanted, torch.autograd.grad(wanted, (x, weights), dy))
    )


if __name__ == "__main__":
    check_the_gpus_operators()
