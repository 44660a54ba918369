"""enable(), disable() and report(), and what PyTorch builds on the operators that we serve."""

import copy
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
nn, aten = torch.nn, torch.ops.aten
pytestmark = pytest.mark.usefixtures("exact_torch")


def fates():
    """Why each operator's calls since the last look were left; "" if all were served."""
    reasons = {}
    for each in wt.report(clear=True).calls:
        reasons.setdefault(each.operator.removeprefix("aten::"), set()).add(each.reason)
    return {name: "; ".join(sorted(found - {""})) for name, found in reasons.items()}


def as_stock(function, *operators, tolerance=1e-4):
    """Checks that the function gives stock's results and strides, with those operators served."""
    wanted = function()
    with wt.enable(slower=True):
        result = function()
    torch.testing.assert_close(result, wanted, rtol=tolerance, atol=tolerance, check_stride=True)
    found = fates()
    assert {name: found.get(name) for name in operators} == dict.fromkeys(operators, "")


def with_gradients(model, x):
    def function():
        leaf = x.detach().requires_grad_()
        y = model(leaf)
        return y, torch.autograd.grad(y.square().sum(), [leaf, *model.parameters()])

    return function


def test_blocks_nest_and_bring_back_the_earlier_state():
    a = torch.ones(2, 2)
    with wt.enable():
        with pytest.raises(KeyError), wt.enable(slower=True):
            raise KeyError
        assert wt.is_enabled()
        a @ a
    a @ a
    wt.enable()
    with wt.enable():
        a @ a
    a @ a
    wt.disable()
    a @ a
    assert (wt.report().served, wt.report().left, wt.is_enabled()) == (3, 0, False)


def test_enabling_is_silent_and_disabling_leaves_no_trace(run_python):
    program = """
import torch, warpwright.torch as wt
table = lambda: torch._C._dispatch_dump("aten::convolution") + torch._C._dispatch_dump("aten::mm")
before = table()
with wt.enable():
    assert table() != before
assert table() == before
"""
    assert run_python("-W", "error::UserWarning", "-c", program) == ""


def test_pythons_dispatcher_forgets_our_kernels():
    """torch.compile calls it with real tensors, for constants. copy_ has no kernel at our key."""
    from torch._dispatch.python import enable_python_dispatcher

    x = torch.ones(2)
    torch.ops.aten.copy_.default._dispatch_cache.clear()
    with wt.enable(), enable_python_dispatcher():
        x.clone()
    with enable_python_dispatcher():
        assert x.clone().tolist() == [1, 1]


def test_the_report_says_what_was_left_and_why():
    a = torch.ones(2, 3)
    with wt.enable():
        for each in (a, a, a.double()):
            each @ each.T
    served, left = wt.report().calls
    assert (served.operator, served.served, served.left, served.reason) == ("aten::mm", 2, 0, "")
    assert repr(left.arguments) == "(float64[2, 3], float64[3, 2] by [1, 3])"
    assert str(wt.report(clear=True)).splitlines() == [
        "Warpwright served 2 calls, and left 1 to PyTorch.",
        "       2 aten::mm served",
        "       1 aten::mm left: we have no kernel for its type",
        "           such as float64[2, 3], float64[3, 2] by [1, 3]",
    ]
    assert wt.report().calls == ()


def test_the_report_keeps_count_of_more_signatures_than_are_remembered():
    a = torch.ones(1, 1, dtype=torch.float64)
    with wt.enable():
        for alpha in range(9000):
            torch.addmm(a, a, a, alpha=alpha)
    assert wt.report().left == 9000 > len(wt.report().calls)


@pytest.mark.parametrize(("channels", "turned"), [((1, 2), "weight"), ((2, 1), "x")])
def test_gradients_whose_layout_hangs_on_a_single_channel_are_left(channels, turned):
    given = {"x": torch.randn(2, channels[0], 4, 3), "weight": torch.randn(*channels, 3, 4)}
    given[turned] = given[turned].to(memory_format=torch.channels_last)
    leaves = [each.requires_grad_() for each in given.values()]
    y = torch.conv_transpose2d(*leaves)
    with wt.enable(slower=True):
        torch.autograd.grad(y, leaves, torch.ones(y.shape))
    assert fates() == {"convolution_backward": "its operands suggest different layouts"}


def test_kinds_that_are_slower_are_left():
    half = torch.ones(16, 16, dtype=torch.float16)
    q, mask = half.expand(1, 2, 2, 16, 16).reshape(1, 2, 32, 16), half.new_zeros(32, 32)
    image = half.new_ones(1, 56, 56, 32).permute(0, 3, 1, 2)
    large = half.new_ones(1, 256, 256, 8).permute(0, 3, 1, 2)
    for call, kind in [
        (lambda: half @ half, ""),
        (
            lambda: nn.functional.scaled_dot_product_attention(q, q, q, mask),
            "slower: only attention_mma",
        ),
        (lambda: torch.conv2d(image, image.new_ones(8, 32, 1, 1)), ""),
        (lambda: torch.conv2d(large, large.new_ones(8, 8, 1, 1)), "slower: a 16-bit 1 x 1"),
        (
            lambda: torch.conv2d(image, image.new_ones(32, 1, 2, 4), groups=32),
            "slower: only conv_",
        ),
        (lambda: torch.conv2d(image, image.new_ones(32, 1, 3, 3), padding=1, groups=32), ""),
        (lambda: half[:, :15] @ half[1:, 1:], ""),
        (lambda: half.float() @ half.float(), ""),
    ]:
        for slower in (False, True):
            with wt.enable(slower=slower):
                call()
            (reason,) = fates().values()
            assert reason.startswith(kind) if kind and not slower else reason == "", reason


def test_tensors_are_neither_leaked_nor_freed_early():
    x, weight = torch.ones(1, 2, 3, 3), torch.ones(2, 2, 1, 1)
    a, out = torch.ones(2, 2), torch.empty(2, 2)
    counts = lambda: [(each._use_count(), sys.getrefcount(each)) for each in (x, weight, a, out)]  # noqa: E731
    before = counts()
    with wt.enable(slower=True):
        for _ in range(3):
            assert torch.mm(a, a, out=out) is out
            y = torch.conv2d(x, weight)
    assert counts() == before
    assert y._use_count() == 1
    assert wt.report().served == 6


@pytest.mark.parametrize("shape", [(), (4,), (1, 4), (3, 1), (3, 4)])
@pytest.mark.parametrize("beta", [0, 1, -0.5])
def test_what_addmm_adds(shape, beta):
    a, b, c = torch.randn(2, 3, 5), torch.randn(2, 5, 4), torch.randn(shape)
    c = c if beta else c.fill_(torch.nan)
    as_stock(lambda: torch.addmm(c, a[0], b[0], beta=beta, alpha=2), "addmm")
    as_stock(
        lambda: torch.baddbmm(c, a, b, beta=beta, out=torch.empty(2, 3, 6)[..., :4]), "baddbmm.out"
    )


def test_results_that_are_given():
    a, b, c = torch.randn(2, 3, 5), torch.randn(2, 5, 4), torch.randn(2, 3, 4)

    def into_part():
        whole = torch.zeros(3, 9)
        torch.mm(a[0], b[0], out=whole[:, 2:6])
        return whole

    as_stock(into_part, "mm.out")
    as_stock(lambda: c.clone().baddbmm_(a, b, beta=2), "baddbmm_")
    as_stock(lambda: c[0].clone().addmm_(a[0], b[0]), "addmm_")
    as_stock(lambda: torch.bmm(a, b, out=torch.empty(0)))
    as_stock(lambda: torch.mm(a[0], b[0], out=torch.empty(4, 3).T))


def test_a_result_that_overlaps_an_operand_is_left():
    a, b = torch.randn(2, 4, 4)

    def into(function):
        return lambda: function(c := a.clone(), c)

    as_stock(into(lambda c, out: torch.addmm(c, b, b, out=out)), "addmm.out")
    as_stock(into(lambda c, out: torch.mm(c[:, :2], b[:2, :2], out=out[:, 2:])), "mm.out")
    with wt.enable(slower=True):
        torch.mm(a, b, out=a)
        assert fates()["mm.out"].startswith("a result overlaps an operand")
        with pytest.raises(RuntimeError, match="refer to a single memory location"):
            torch.addmm(a.T, b, b, out=a)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
def test_a_trace_records_the_operators_and_not_our_allocations():
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 2))
    example, x = torch.randn(2, 2, 2, 4, 4)
    with torch.no_grad(), wt.enable(slower=True):
        traced = torch.jit.trace(model.eval(), example, check_trace=False)
    assert fates()["convolution"] == "torch.jit.trace must see PyTorch's kernel"
    assert "aten::empty" not in str(traced.inlined_graph)
    torch.testing.assert_close(traced(x), model(x))


@pytest.mark.emulator
def test_a_child_that_is_forked_during_a_call_does_not_hang(run_python):
    """The emulator holds a lock while a kernel runs. The parent forks until it has met one."""
    program = """
import os, signal, threading, torch, warpwright as ww, warpwright.torch as wt
a, is_over = torch.ones(64, 64), threading.Event()
def multiply():
    while not is_over.is_set():
        wt.matmul(a, a)
def child():
    signal.alarm(120)
    assert (wt.matmul(a, a) == 64).all()
    try:
        ww.to_device(a.numpy())
    except RuntimeError as error:
        assert "forked while another thread" in str(error)
        return 7
    return 0
wt.matmul(a, a)
threading.Thread(target=multiply).start()
status = 0
while status == 0:
    if (pid := os.fork()) == 0:
        os._exit(child())
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
is_over.set()
assert status == 7, status
"""
    run_python("-c", program)


@pytest.mark.filterwarnings("ignore:Named tensors")
def test_lazy_negation_and_names_are_kept():
    a = torch.randn(3, 3)
    as_stock(lambda: torch._neg_view(a) @ a, "mm")
    if hasattr(a, "refine_names"):
        with wt.enable():
            assert torch.mm(a.refine_names("rows", None), a).names == ("rows", None)


def test_arguments_below_ours_on_the_stack_are_left_alone():
    unit = torch.jit.CompilationUnit("def f(a, b):\n    return b + torch.mm(a, torch.mm(a, b))\n")
    a, b = torch.randn(2, 3, 3)
    with torch.jit.optimized_execution(False):
        as_stock(lambda: unit.f(a, b), "mm")


@pytest.mark.gpu
def test_the_current_stream_is_followed():
    a = torch.zeros(64, 64)
    with wt.enable():
        a @ a
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            assert (a.fill_(1) @ a).eq(64).all()
    assert wt.report().served == 2


@pytest.mark.gpu
def test_a_call_whose_workspace_does_not_fit_is_left():
    a, b = (torch.ones(2047, columns, dtype=torch.float16) for columns in (32767, 1023))
    a = a.T  # No fast kernel reads these two in place.
    out = a @ b
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 2**25  # The aligned copy of a needs four times that.
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with wt.enable():
            torch.mm(a, b, out=out.zero_())
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert fates()["mm.out"] == "memory ran out"
    assert out.eq(2047).all()


def test_threads_share_the_plans(torch_device):
    barrier = threading.Barrier(4)

    def square(size):
        a = torch.ones(size, size, device=torch_device)
        barrier.wait()
        return [(a @ a).sum().item() for _ in range(3)]

    with wt.enable(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(square, [7, 7, 7, 2])) == [[343] * 3] * 3 + [[8] * 3]
    assert sum(each.served for each in wt.report().calls if each.operator == "aten::mm") == 12


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv1d(2, 3, 2, padding="same"), (2, 2, 6)),
        (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), (2, 4, 5, 6)),
        (lambda: nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), (2, 4, 4)),
        (lambda: nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last), (2, 2, 4, 4)),
        (lambda: nn.Conv3d(2, 2, 2, bias=False), (1, 2, 3, 3, 3)),
        (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2), (2, 4, 3, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions(make, shape):
    as_stock(with_gradients(make(), torch.randn(shape)), "convolution", "convolution_backward")


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("layer", "operator"),
    [
        (nn.MaxPool2d(3, 2, 1), "max_pool2d_with_indices"),
        (nn.MaxPool2d(2, ceil_mode=True), "max_pool2d_with_indices"),
        (nn.AvgPool2d(3, 2, ceil_mode=True), "avg_pool2d"),
    ],
)
def test_pooling_with_ties(layer, operator, memory_format):
    x = torch.randint(3, (2, 4, 5, 6)).float().to(memory_format=memory_format)
    as_stock(with_gradients(layer, x), operator, f"{operator}_backward")


def test_a_slice_of_channels_stays_channels_last():
    x = torch.randn(2, 6, 4, 4).to(memory_format=torch.channels_last)[:, :4]
    as_stock(with_gradients(nn.Conv2d(4, 3, 3), x), "convolution", "convolution_backward")


def test_swap_layers_changes_no_layer_and_refuses_nothing():
    model = nn.Sequential(nn.Linear(2, 2))
    assert wt.swap_layers(model) is model
    assert type(model[0]) is nn.Linear  # quantize_dynamic() goes by the exact type.
    model(torch.ones(1, 2))
    assert fates() == {"addmm": ""}
    model.double()(torch.ones(1, 2).double())
    model.cpu()(torch.ones(0, 2).double().cpu())
    assert nn.ConvTranspose1d(1, 1, 2, 1, 0, 1, dilation=2)(torch.ones(1, 1, 3)).shape == (1, 1, 6)
    assert fates()["convolution"] == "its output padding is not below the stride"


def test_the_encoder_layers_fast_path_is_served(torch_device):
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    x = torch.randn(2, 3, 8)
    with torch.no_grad(), torch._C.DisableTorchFunction():  # torch.device() would forbid the path.
        as_stock(lambda: layer(x), "_addmm_activation", tolerance=1e-3)


def test_autocast_keeps_one_copy_of_a_weight(torch_device):
    layer, x, kept = nn.Linear(8, 16), torch.randn(2, 8, requires_grad=True), []
    watching = torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None)
    with wt.enable(slower=True), torch.autocast(torch_device, torch.bfloat16), watching:
        assert {layer(x).dtype for _ in range(3)} == {torch.bfloat16}
    assert len({each.data_ptr() for each in kept if each.numel() == 8 * 16}) == 1
    assert fates()["addmm"] == ""


def test_flops_are_counted():
    with wt.enable(), torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        nn.Linear(3, 5)(torch.ones(2, 3))
    assert (counter.get_total_flops(), fates()["addmm"]) == (2 * 2 * 3 * 5, "")


def test_second_derivatives_and_transforms():
    model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Tanh(), nn.Linear(3, 2))
    x = torch.randn(2, 2, 4)
    hessian = torch.func.hessian(lambda x: model(x).square().sum())
    as_stock(lambda: hessian(x), "convolution", "convolution_backward", "mm")


def test_tensor_parallelism(torch_device):
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

    layer, x, distributed = nn.Linear(4, 6), torch.randn(3, 4), torch.distributed
    backend = "gloo" if torch_device == "cpu" else "nccl"
    distributed.init_process_group(backend, store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = distributed.device_mesh.init_device_mesh(torch_device, (1,))
        sharded = parallelize_module(copy.deepcopy(layer), mesh, ColwiseParallel())
        wanted = layer(x)
        torch.testing.assert_close(wt.swap_layers(sharded)(x), wanted)
        assert fates()["addmm"] == ""
    finally:
        distributed.destroy_process_group()


def test_a_compiled_graph_is_served(torch_device):
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    model.compile(fullgraph=True, backend="inductor" if torch_device == "cuda" else "aot_eager")
    as_stock(with_gradients(model, torch.randn(2, 2, 4, 4)), "convolution", "convolution_backward")


def test_tf32_follows_pytorchs_settings(torch_device):
    a, allows_tf32 = torch.full((64, 64), 1 + 2**-12), ww._native.pytorch_allows_tf32
    for setting, allowed in [("high", True), ("highest", False)]:
        torch.set_float32_matmul_precision(setting)
        with wt.enable():
            is_rounded = (a @ torch.eye(64) == 1).all()
        assert (allows_tf32(False), allows_tf32(True)) == (allowed, False)
        assert is_rounded == (allowed and torch_device == "cuda")


def test_tuning_records_who_won(tmp_path, torch_device, monkeypatch):
    def microseconds(call, _):
        wt.report(clear=True), call()
        return 2 * wt.report().served  # PyTorch's 0 is what noise can make of a short kernel.

    if torch_device == "cpu":
        monkeypatch.setattr(wt._race, "_microseconds", microseconds)
    a, path = torch.ones(3, 13, dtype=torch.float16), tmp_path / "tuning.json"
    wt.enable(slower=False)
    with ww.tune(path):
        torch.addmm(a[:, :1], a, a.T.contiguous(), beta=0)
        wt.report(clear=True)  # The call must still be raced.
    (gpu,) = json.loads(path.read_text())["gpus"]
    (winner,) = gpu["winners"].values()
    has_lost = winner["rival_us"] < winner["median_us"]
    assert has_lost or torch_device == "cuda"
    wt.report(clear=True)
    assert (a @ a.T.contiguous() == 13).all()
    assert fates()["mm"] == ("slower: PyTorch's kernel won when it was tuned" if has_lost else "")
