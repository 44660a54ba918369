"""PyTorch's copies and concatenations, served. They must give stock's bits."""

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")
wt = pytest.importorskip("warpwright.torch")
pytestmark = pytest.mark.usefixtures("exact_torch")
LAST = torch.channels_last
INTEGERS = {2: torch.int16, 4: torch.int32}


def noise(*shape, dtype=torch.float32):
    """Any bits, so that there are subnormals, infinities and NaNs."""
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(256, size, dtype=torch.uint8).view(dtype)


def bits(tensor):
    return tensor.resolve_neg().view(INTEGERS.get(tensor.itemsize, torch.int64))


def compare(function, is_cast=False, slower=False):
    """Returns what became of the call: "" if it was served, and None if it never reached us."""
    wanted = function()
    with wt.enable(slower=slower):
        result = function()
    (call,) = wt.report(clear=True).calls or [None]
    assert (result.dtype, result.stride()) == (wanted.dtype, wanted.stride())
    is_same = bits(result) == bits(wanted)
    if is_cast and result.is_cpu:  # The CPU's kernels make other NaNs than a GPU's.
        is_same |= result.isnan() & wanted.isnan()
    assert is_same.all()
    return call and call.reason


def repeat_heads(x):
    """As transformers does to keys and values."""
    return x[:, :, None].expand(-1, -1, 6, -1, -1).flatten(1, 2)


def into_new(*shape):
    return lambda x: x.new_empty(shape).copy_(x)


def rotate_half(x):
    return torch.cat(x.transpose(1, 2).chunk(2, -1)[::-1], -1)


COPIES = {
    "a matrix": ((513, 516), lambda x: x.T.contiguous()),
    "to channels last": ((2, 2688, 7, 7), lambda x: x.contiguous(memory_format=LAST)),
    "to channels first": ((2, 210, 210, 3), lambda x: x.permute(0, 3, 1, 2).contiguous()),
    "some channels": ((2, 64, 64, 40), lambda x: x[..., 1:33].permute(0, 3, 1, 2).flatten()),
    "keys": ((2, 520, 4, 64), lambda x: x.permute(0, 2, 3, 1).contiguous()),
    "a repeated matrix": ((260, 256), lambda x: x.T.expand(4, 1, 256, 260).contiguous()),
    "a value for each channel": ((64, 1, 1), into_new(1, 64, 64, 64)),
    "heads": ((2, 260, 8, 64), lambda x: x.transpose(1, 2).contiguous()),
    "some columns": ((1030, 272), lambda x: x[:, 8:264].contiguous()),
    "repeated heads": ((2, 2, 260, 64), repeat_heads),
    "a repeated row": ((136,), into_new(2, 970, 136)),
    "repeated along two axes": ((1, 1025, 1, 64), into_new(2, 1025, 2, 64)),
    "rotated halves": ((2, 258, 8, 128), rotate_half),
    "a stack": ((3, 2, 257, 8, 64), lambda x: torch.stack(x.transpose(2, 3).unbind()[::-1])),
    "four parts that lie differently": (
        (520, 1024),
        lambda x: torch.cat([x[:, 512:], x.view(-1, 512)[:520], x[:, :512], x[:, 8:520]], 1),
    ),
    "an empty cache": (
        (1, 513, 8, 64),
        lambda x: torch.cat([x.new_empty(0), x.transpose(1, 2)], 2),
    ),
}


@pytest.mark.parametrize("name", COPIES)
def test_copies_keep_every_bit(name, torch_device):
    shape, function = COPIES[name]
    types = [torch.float32, torch.bfloat16]
    for dtype in types if torch_device == "cuda" else [types[list(COPIES).index(name) % 2]]:
        x = noise(*shape, dtype=dtype)
        assert compare(lambda x=x: function(x)) == ""


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_casts_round_as_stocks(dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype).repeat(4).view(1, 1024, 16, 16)
    other = torch.float16 if dtype == torch.bfloat16 else torch.bfloat16
    assert compare(lambda: every.to(torch.float32, memory_format=LAST), True) == ""
    assert compare(every.float, True) == compare(lambda: every.to(other), True) == ""
    x = ((every.double() + (bits(every) + 1).view(dtype).double()) / 2).float()  # Ties.
    x[:, 512:] = noise(1, 512, 16, 16)
    assert compare(lambda: x.to(dtype, memory_format=LAST), True) == ""
    assert compare(lambda: every.new_empty(1, 1024, 16, 32)[..., :16].copy_(x), True) == ""


@pytest.mark.parametrize("is_transposed", [False, True])
def test_only_the_target_is_written_and_autograd_knows(is_transposed):
    x = torch.randn(512, 512, requires_grad=True)

    def permuted(tensor):
        return tensor.T if is_transposed else tensor.view(16, 32, 512).transpose(0, 1)

    def into_part():
        whole = torch.zeros(514, 600)
        part = whole[1:-1, 4:516].view(permuted(x).shape)
        assert part.copy_(permuted(x.detach())) is part and whole._version == 1
        return whole

    assert compare(into_part) == ""
    dy = torch.randn(permuted(x).shape)
    wanted = torch.autograd.grad(permuted(x).contiguous(), x, dy)
    with wt.enable():
        assert torch.autograd.grad(permuted(x).contiguous(), x, dy)[0].equal(wanted[0])
    assert wt.report().served >= 1


def test_halves_of_one_tensor_do_not_overlap():
    x = torch.randn(512, 1024)

    def doubled():
        whole = x.clone()
        whole[:, :512] = whole[:, 512:]
        return whole

    assert compare(doubled) == ""


def test_cat_sees_the_values_of_a_negated_part():
    rows = torch.randn(512, 1024)[:, :512]
    with wt.enable():
        whole = torch.cat([rows, torch._neg_view(rows)])
    assert whole.equal(torch.cat([rows, -rows])) and wt.report().served == 1


def test_other_copies_are_pytorchs():
    x = torch.randn(512, 512)
    rows = torch.randn(512, 1024)[:, :512]
    for function in [
        lambda: x.half(),
        lambda: x.T.clone(),
        lambda: x[:16].T.contiguous(),
        lambda: x.double().T.contiguous(),
        lambda: rows.to(torch.int32),
        lambda: rows.copy_(rows[:]),
        lambda: x[0, 0].expand(512, 512).contiguous(),
        lambda: torch.empty(512, 512).copy_(torch._neg_view(x).T),
        lambda: torch.empty(512, 512).copy_(torch._neg_view(rows)),
        lambda: torch._neg_view(torch.empty(512, 512)).copy_(x.T),
        lambda: torch.empty(512, 512).copy_(x.cfloat().conj().imag),
        lambda: torch.empty(512, 512).T.copy_(torch._efficientzerotensor(x.shape, device=x.device)),
        lambda: torch.cat([x, x]),
        lambda: torch.cat([rows, rows[:1]]),
        lambda: torch.cat([rows] * 5),
    ]:
        assert compare(function) is None
    assert "one of them f32" in compare(lambda: torch.empty_like(x).half().copy_(x.bfloat16().T))
    five_axes = x.view(4, 4, 32, 32, 16)
    for order in [(4, 3, 2, 1, 0), (3, 2, 1, 0, 4)]:
        assert (
            compare(five_axes.permute(order).contiguous)
            == "it has more than four axes, once merged"
        )
    with wt.enable():
        assert torch.cat([x.half(), rows]).equal(torch.cat([x.half().float(), rows.contiguous()]))
    assert "aten::cat left: its parts' types differ" in str(wt.report())


def test_slower_copies_are_served_only_on_request():
    x = noise(513, 513, dtype=torch.float16)
    for function, kind in [
        (x[1:, 1:].contiguous, "a copy of unaligned rows"),
        (x.view(81, 57, 57).mT.contiguous, "a copy that transposes small matrices"),
    ]:
        assert compare(function) == f"slower: {kind}"
        assert compare(function, slower=True) == ""


def test_invalid_calls_raise_pytorchs_errors():
    x, rows = torch.ones(512, 512), torch.ones(512, 1024)[:, :512]
    flat = torch.ones(2**18 + 2**16)
    with wt.enable(slower=True):
        for call, message in [
            (lambda: x.copy_(x.T), "refer to a single memory location"),
            (lambda: flat[-(2**18) :].view(x.shape).copy_(flat[: 2**18].view(x.shape).T), "single"),
            (lambda: torch.empty(512).expand(512, 512).copy_(x.T), "more than one element"),
            (lambda: torch.empty(512).expand(512, 512).copy_(x), "more than one element"),
            (lambda: x.copy_(rows[:256]), "must match the size"),
            (lambda: x.copy_(rows.expand(2, 512, 512)), "doesn't match the broadcast shape"),
            (lambda: torch.cat([rows, rows], 2), "Dimension out of range"),
            (lambda: torch.cat([rows, rows], -3), "Dimension out of range"),
        ]:
            with pytest.raises((RuntimeError, IndexError), match=message):
                call()
    assert wt.report().served == 0


def test_boxed_calls_are_served_and_nothing_leaks():
    x, y = torch.randn(512, 1024)[:, :512], torch.empty(512, 512)
    before = x._use_count(), y._use_count()
    with wt.enable():
        assert torch.ops.aten.copy_.default(y.zero_(), x).equal(x)
        assert y.zero_().copy_(x, non_blocking=True).equal(x)
        assert torch.cat([x, y])._use_count() == 1
        with torch.inference_mode():
            assert torch.ops.aten.cat.default([x, y])._use_count() == 1
    assert (x._use_count(), y._use_count()) == before
    assert (wt.report().served, wt.report().left) == (4, 0)


def test_a_concatenation_that_loses_its_race_is_left(tmp_path, monkeypatch):
    x = torch.ones(
        504, 1056, dtype=torch.float16
    )  # The file stays loaded, so the shape is its own.

    def reasons(call):
        wt.report(clear=True), call()
        return [each.reason for each in wt.report().calls if each.operator == "aten::cat"]

    def call():
        return torch.cat([x[:, :528]])

    wt.enable(slower=False)
    monkeypatch.setattr(wt._race, "_ROUNDS", 1)
    monkeypatch.setattr(wt._race, "_microseconds", lambda call, _: 2 if reasons(call) else 1)
    with ww.tune(tmp_path / "tuning.json"):
        assert reasons(call) == [""]
    assert reasons(call) == ["slower: PyTorch's kernel won when it was tuned"]


@pytest.mark.gpu
def test_copies_between_devices_are_pytorchs():
    x = torch.randn(512, 1024)[:, :512]
    on_host = x.cpu()
    with wt.enable():
        assert torch.empty(512, 512, device="cpu").copy_(x).equal(on_host)
        assert torch.zeros(512, 1024)[:, :512].copy_(on_host).equal(x)


@pytest.mark.gpu
def test_a_graph_replays_served_copies():
    x = noise(2, 258, 8, 128, dtype=torch.bfloat16)
    graph = torch.cuda.CUDAGraph()
    with wt.enable(), torch.cuda.graph(graph):
        y = repeat_heads(rotate_half(x)).float()
    assert wt.report().served == 3
    x.normal_()
    graph.replay()
    assert y.equal(repeat_heads(rotate_half(x)).float())


def test_the_operations_by_name():
    x = torch.randn(2, 3, 5, 4)
    assert ww.operation("transpose")(x=x, y_type="bf16").equal(x.mT.bfloat16())
    stack = ww.operation("strided_copy")(x=x, x1=-x, slices=3, y_type="f16")
    assert stack.equal(torch.stack([x, -x, x]).half())
