"""PyTorch's mul and add, served. They must give stock's bits, strides and errors."""

import math
import operator
import random

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
pytestmark = pytest.mark.usefixtures("exact_torch")
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
TYPES = [(F32, F32), (F16, F16), (BF16, BF16), (F32, F16), (F32, BF16), (F16, F32), (BF16, F32)]
LEAST = 2**20


def bits(tensor):
    return tensor.view(torch.int16 if tensor.itemsize == 2 else torch.int32)


def noise(shape, dtype):
    """Half of it has any bits, so that there are subnormals, infinities and NaNs."""
    wild = torch.randint(256, (math.prod(shape) * dtype.itemsize,), dtype=torch.uint8).view(dtype)
    return wild.view(shape).where(torch.rand(shape) < 0.5, torch.randn(shape).to(dtype))


def whole(view):
    return view.as_strided([view.untyped_storage().nbytes() // view.itemsize], [1], 0)


def twin(view, dtype=None):
    memory = whole(view).to(dtype or view.dtype, copy=True)
    return memory.as_strided(view.shape, view.stride(), view.storage_offset())


def compare(function, a, b):
    """Returns what became of the call: "" if it was served, and None if it never reached us."""
    wanted, first = function(twin(a), b), twin(a)
    with wt.enable(slower=False):
        result = function(first, b)
    calls = wt.report(clear=True).calls  # The CPU's kernel casts with copy_.
    (call,) = [each for each in calls if each.operator != "aten::copy_"] or [None]
    strides, gaps = wanted.stride(), result is first
    if call and call.served and a.is_cpu and a.dtype != b.dtype:
        # Only the CPU's kernel casts an operand first, which may change its strides.
        strides = function(twin(a, F32), twin(b, F32)).stride()
    assert (result.dtype, result.shape, result.stride()) == (wanted.dtype, wanted.shape, strides)
    if gaps:
        result, wanted = whole(result), whole(wanted)
    is_same = bits(result) == bits(wanted)
    if result.is_cpu:  # The CPU's kernels make other NaNs than a GPU's.
        is_same |= result.isnan() & wanted.isnan()
    assert is_same.all()
    return call and call.reason


def heads(x):
    return x.transpose(1, 2)


def last(x):
    return x.permute(0, 3, 1, 2)


# Each operand is a shape, or a shape and a view of it.
LAYERS = {
    "rotary": (((1, 1025, 8, 128), heads), (1, 1, 1025, 128)),
    "rotary's sum": (((1, 1025, 8, 128), heads), (1, 8, 1025, 128)),
    "a norm's scale": ((1, 257, 4096), (1, 257, 1)),
    "a norm's gain": ((4096,), (1, 257, 4096)),
    "a router's weights": ((514, 1), (514, 2048)),
    "layer scale": (((4, 56, 56, 96), last), (1, 96, 1, 1)),
    "excitation, channels last": (((4, 56, 56, 96), last), (4, 96, 1, 1)),
    "excitation, channels first": ((4, 96, 56, 56), (4, 96, 1, 1)),
    "a gate's halves": (((1026, 2048), lambda x: x[:, 1024:]), (1026, 1024)),
    "one value": ((LEAST + 8,), (1,)),
}


def operand(described, dtype):
    shape, view = described if callable(described[-1]) else (described, lambda x: x)
    return view(noise(shape, dtype))


@pytest.mark.parametrize("name", LAYERS)
def test_layers_keep_stocks_bits(name, torch_device):
    cases = [(function, types) for function in (operator.mul, operator.add) for types in TYPES]
    for function, types in (
        cases if torch_device == "cuda" else random.Random(name).sample(cases, 2)
    ):
        assert compare(function, *map(operand, LAYERS[name], types)) == ""


@pytest.mark.parametrize("dtype", [F16, BF16])
@pytest.mark.parametrize("function", [operator.mul, operator.add])
def test_every_16_bit_value_meets_the_special_ones(function, dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype).expand(16, -1)
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, limits.tiny, 1, 1.5, limits.max, math.inf, math.nan]
    special = torch.tensor([[sign * size] for size in sizes for sign in (1, -1)], dtype=dtype)
    assert compare(function, every, special) == compare(function, special.float(), every) == ""


def drawn_operand(draw, shape, order, dtype, may_broadcast):
    """Its axes lie in that order, mostly, with gaps. Those of one element have any stride."""
    order = order if draw.random() < 0.7 else [*draw.sample(order[:-1], len(order) - 1), order[-1]]
    shape, strides, span = list(shape), [0] * len(shape), 1
    for axis in reversed(order):
        if may_broadcast and draw.random() < 0.4:
            shape[axis] = draw.choice([1, 1, shape[axis]])
            strides[axis] = draw.choice([0, 1, span]) if shape[axis] == 1 else 0
        elif shape[axis] == 1:
            strides[axis] = draw.choice([0, 1, span, span, LEAST])
        else:
            strides[axis] = span
            span = span * shape[axis] + draw.choice([0, 0, 0, 8])
    skipped = 0
    while (
        may_broadcast and skipped < len(shape) - 1 and shape[skipped] == 1 and draw.random() < 0.5
    ):
        skipped += 1
    return noise([span + 8], dtype).as_strided(shape[skipped:], strides[skipped:], 8)


@pytest.mark.parametrize("seed", range(4))
def test_drawn_shapes_strides_and_types(seed, torch_device):
    draw, served, count = random.Random(seed), 0, 100 if torch_device == "cuda" else 12
    for _ in range(count):
        extents = [draw.choice([1, 1, 2, 3, 7]) for _ in range(draw.randrange(4))]
        columns = 8 * draw.choice([1, 3, 16, 129])
        extents.insert(draw.randint(0, len(extents)), LEAST // (math.prod(extents) * columns) + 1)
        order = draw.sample(range(len(extents) + 1), len(extents) + 1)
        shape = [[*extents, columns][order.index(axis)] for axis in range(len(order))]
        a_type, b_type = draw.choice(TYPES)
        a = drawn_operand(draw, shape, order, a_type, False)
        b = drawn_operand(draw, shape, order, b_type, draw.random() < 0.7)
        function = draw.choice([operator.mul, operator.add, operator.imul, operator.iadd])
        if function in (operator.mul, operator.add) and draw.random() < 0.5:
            a, b = b, a
        served += compare(function, a, b) == ""
    assert served >= count // 2


def test_mixed_types_that_are_dense_alike_keep_stocks_strides_for_single_elements():
    for shape, strides, other_strides in [
        ((1, 1024, 1024), (7, 1024, 1), (1, 1024, 1)),
        ((1024, 32, 1, 32), (1024, 1, 5, 32), (1024, 1, 1, 32)),
        ((1024, 1, 1024), (1, 5, 1024), (1, 5, 1024)),
        ((1024, 1, 1024), (1, 5, 1024), (1, 1, 1024)),
    ]:
        a = noise([LEAST], F32).as_strided(shape, strides)
        b = noise([LEAST], BF16).as_strided(shape, other_strides)
        assert compare(operator.add, a, b) == ""


def test_other_calls_are_pytorchs():
    x, row = torch.randn(1024, 1024), torch.randn(1024)
    for function, a, b in [
        (operator.mul, x, x),
        (operator.add, x.T, x.T[None]),
        (operator.mul, x[1:], row),
        (operator.mul, x.half(), row[0]),
        (operator.add, row[0].cpu(), x.half()),
        (operator.mul, x, row.int()),
        (lambda a, _: a + 1, x.repeat(1, 2)[:, :1024], row),
        (lambda a, b: a.add(b, alpha=2), x, row),
        (lambda a, b: a.add_(b, alpha=0.5), x, row),
        (lambda a, b: a.add(b, alpha=5e-324), x, row),  # It has the bits of the integer 1.
    ]:
        assert compare(function, a, b) is None
    five_axes = x.view(4, 4, 32, 32, 64)
    for reason, function, a, b in [
        ("its operands have no contiguous axis in common", operator.add, x, x.T),
        ("its rows are not aligned", operator.mul, x.repeat(1, 2)[:, 1:1025], row),
        ("it mixes f16 and bf16", operator.mul, x.half(), row.bfloat16()),
        ("it narrows its result", operator.iadd, x.half(), row),
        (
            "it has more than four axes, once merged",
            operator.mul,
            five_axes,
            five_axes[:, :1, :, :1],
        ),
    ]:
        assert compare(function, a, b) == reason


def test_lazy_operands_count_with_their_values():
    x, row = torch.randn(1024, 1024), torch.randn(1024)
    zeros = torch._efficientzerotensor(row.shape, device=row.device)
    calls = [
        lambda: x * torch._neg_view(row),
        lambda: torch._neg_view(x.clone()).add_(row),
        lambda: x + torch.complex(row, row).conj().imag,
        lambda: x + zeros,
        lambda: x.clone().mul_(zeros),
    ]
    wanted = [call() for call in calls]
    with wt.enable():
        assert all(call().equal(each) for call, each in zip(calls, wanted, strict=True))


def test_invalid_calls_raise_pytorchs_errors():
    x, row, flat = torch.ones(1024, 1024), torch.ones(1024), torch.ones(LEAST + 512)
    with wt.enable():
        for call, message in [
            (lambda: x * row[:512], "must match the size"),
            (lambda: x.add_(row[:512]), "must match the size"),
            (lambda: row.mul_(x), "doesn't match the broadcast shape"),
            (lambda: row[None].add_(x), "doesn't match the broadcast shape"),
            (lambda: x.add_(row[None, None]), "doesn't match the broadcast shape"),
            (lambda: row.expand(1024, 1024).add_(x), "more than one element"),
            (lambda: x.mul_(x[5]), "refer to a single memory location"),
            (lambda: flat[:LEAST].view(x.shape).add_(flat[-1024:]), "single memory location"),
            (lambda: x.add(row, alpha=True), "Boolean alpha"),
        ]:
            with pytest.raises(RuntimeError, match=message):
                call()
    assert wt.report().served == 0 and (x == 1).all()


def test_autograd_and_compiled_graphs():
    x, gain = torch.randn(1024, 1024, requires_grad=True), torch.randn(1024, requires_grad=True)
    dy = torch.randn(1024, 1024)

    def layer(x, gain):
        return (x * gain).add_(gain[:, None])

    def results(function):
        y = function(x, gain)
        return y, *torch.autograd.grad(y, [x, gain], dy)

    wanted = results(layer)
    for function in [layer, torch.compile(layer, backend="aot_eager", fullgraph=True)]:
        with wt.enable():
            y, dx, dgain = results(function)
        assert y.equal(wanted[0]) and dx.equal(wanted[1])
        torch.testing.assert_close(
            dgain, wanted[2], rtol=0, atol=1e-3
        )  # Our sum has its own order.
        calls = wt.report(clear=True).calls
        assert sum(each.served for each in calls if "sum" not in each.operator) == 3


def test_boxed_calls_are_served_and_nothing_leaks():
    x, row = torch.randn(1024, 1024), torch.randn(1024)
    wanted, before = (x + row) * row, (x._use_count(), row._use_count())
    with wt.enable():
        assert (x * row)._use_count() == 1
        with torch.inference_mode():
            assert torch.ops.aten.add.Tensor(x, row)._use_count() == 1
        assert x.add_(row) is x and torch.ops.aten.mul_.Tensor(x, row) is x
    assert x.equal(wanted) and x._version == 2
    assert (x._use_count(), row._use_count()) == before
    assert (wt.report().served, wt.report().left) == (4, 0)


def test_a_sum_that_loses_its_race_is_left(tmp_path, monkeypatch):
    x = torch.ones(1000, 1056, dtype=F16)  # The file stays loaded, so the shape is its own.

    def reasons(call):
        wt.report(clear=True), call()
        return [each.reason for each in wt.report().calls if each.operator == "aten::add.Tensor"]

    wt.enable(slower=False)
    monkeypatch.setattr(wt._race, "_ROUNDS", 1)
    monkeypatch.setattr(wt._race, "_microseconds", lambda call, _: 2 if reasons(call) else 1)
    with ww.tune(tmp_path / "tuning.json"):
        assert reasons(lambda: x + x[0]) == [""]
    assert reasons(lambda: x + x[0]) == ["slower: PyTorch's kernel won when it was tuned"]


@pytest.mark.gpu
def test_a_graph_replays_served_arithmetic():
    x, scale, gain = torch.randn(512, 2048), torch.randn(512, 1), torch.randn(2048).bfloat16()
    graph = torch.cuda.CUDAGraph()
    with wt.enable(), torch.cuda.graph(graph):
        y = (x * scale).add_(gain)
    assert wt.report().served == 2
    x.normal_()
    graph.replay()
    assert y.equal(x * scale + gain)


@pytest.mark.gpu
def test_an_operand_on_the_host_raises_pytorchs_error():
    x, row = torch.ones(1024, 1024), torch.ones(1024, device="cpu")
    for a, b in [(x, row), (row, x)]:
        with wt.enable(), pytest.raises(RuntimeError, match="same device"):
            a * b


def test_the_operation_by_name():
    x, scale = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 5, 1).half()
    broadcast = ww.operation("broadcast")
    assert broadcast(a=x, b=scale, b_per_row=True, columns=8).equal(x * scale)
    row, y = torch.randn(8), x.clone()
    broadcast(a=y, b=row.expand(x.shape), y=y, mode="add")
    assert y.equal(x + row)
