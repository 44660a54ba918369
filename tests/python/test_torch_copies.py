"""PyTorch's copies that transpose, served. They must give stock's bits."""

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


def compare(function, is_cast=False):
    """Returns what became of the call: "" if it was served, and None if it never reached us."""
    wanted = function()
    with wt.enable(slower=True):
        result = function()
    (call,) = wt.report(clear=True).calls or [None]
    assert (result.dtype, result.stride()) == (wanted.dtype, wanted.stride())
    is_same = bits(result) == bits(wanted)
    if is_cast and result.is_cpu:  # The CPU's kernels make other NaNs than a GPU's.
        is_same |= result.isnan() & wanted.isnan()
    assert is_same.all()
    return call and call.reason


COPIES = {
    "a matrix": ((257, 260), lambda x: x.T.contiguous()),
    "to channels last": ((2, 672, 7, 7), lambda x: x.contiguous(memory_format=LAST)),
    "to channels first": ((2, 105, 105, 3), lambda x: x.permute(0, 3, 1, 2).contiguous()),
    "some channels": ((2, 32, 32, 40), lambda x: x[..., 1:33].permute(0, 3, 1, 2).flatten()),
    "keys": ((2, 130, 4, 64), lambda x: x.permute(0, 2, 3, 1).contiguous()),
    "a repeated matrix": ((130, 128), lambda x: x.T.expand(4, 1, 128, 130).contiguous()),
}


@pytest.mark.parametrize("name", COPIES)
def test_copies_keep_every_bit(name):
    shape, function = COPIES[name]
    for dtype in (torch.float32, torch.bfloat16):
        x = noise(*shape, dtype=dtype)
        assert compare(lambda x=x: function(x)) == ""


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_casts_round_as_stocks(dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype).view(1, 256, 16, 16)
    assert compare(lambda: every.to(torch.float32, memory_format=LAST), True) == ""
    ties = (every.double() + (bits(every) + 1).view(dtype).double()) / 2
    for x in (ties.float(), noise(*every.shape)):
        assert compare(lambda x=x: x.to(dtype, memory_format=LAST), True) == ""


def test_only_the_target_is_written_and_autograd_knows():
    x = torch.randn(256, 256, requires_grad=True)

    def into_part():
        whole = torch.zeros(258, 300)
        part = whole[1:-1, 3:259]
        assert part.copy_(x.detach().T) is part and whole._version == 1
        return whole

    assert compare(into_part) == ""
    dy = torch.randn(256, 256)
    assert compare(lambda: torch.autograd.grad(x.T.contiguous(), x, dy)[0]) == ""


def test_other_copies_are_pytorchs():
    x = torch.randn(256, 256)
    for function in [
        lambda: x.half(),
        lambda: x[:16].T.contiguous(),
        lambda: x.view(4, 8, 2048).transpose(0, 1).contiguous(),
        lambda: torch.empty(2, 256, 256).copy_(x.T),
        lambda: torch.empty(256, 256).copy_(torch._neg_view(x).T),
        lambda: torch._neg_view(torch.empty(256, 256)).copy_(x.T),
        lambda: torch.empty(256, 256).T.copy_(torch._efficientzerotensor(x.shape, device=x.device)),
    ]:
        assert compare(function) is None
    assert compare(lambda: x.double().T.contiguous()) == "we have no kernel for its type"
    assert "one of them f32" in compare(lambda: torch.empty_like(x).half().copy_(x.bfloat16().T))
    reversed_axes = x.view(4, 4, 16, 16, 16).permute(4, 3, 2, 1, 0)
    assert compare(reversed_axes.contiguous) == "it permutes more than four axes"


def test_overlaps_raise_pytorchs_errors():
    x = torch.ones(256, 256)
    with wt.enable(slower=True):
        with pytest.raises(RuntimeError, match="refer to a single memory location"):
            x.copy_(x.T)
        with pytest.raises(RuntimeError, match="more than one element of the written-to tensor"):
            torch.empty(256).expand(256, 256).copy_(x.T)
    assert (wt.report().served, wt.report().left) == (0, 2)


def test_boxed_calls_are_served_and_nothing_leaks():
    x, y = torch.randn(256, 256).T, torch.empty(256, 256)
    before = x._use_count(), y._use_count()
    for slower in (True, False):
        with wt.enable(slower=slower):
            assert torch.ops.aten.copy_.default(y.zero_(), x).equal(x)
            assert y.zero_().copy_(x, non_blocking=True).equal(x)
    assert (x._use_count(), y._use_count()) == before
    assert (wt.report().served, wt.report().left) == (2, 2)


def test_a_copy_is_served_by_default_only_once_it_has_won(tmp_path, monkeypatch):
    x = torch.ones(248, 272, dtype=torch.float16)  # The file stays loaded, so the shape is its own.

    def reasons(call):
        wt.report(clear=True), call()
        return [each.reason for each in wt.report().calls]

    wt.enable(slower=False)
    assert reasons(x.T.contiguous) == ["slower: a copy, until it has won a race"]
    monkeypatch.setattr(wt._race, "_microseconds", lambda call, _: 1 if reasons(call) else 2)
    with ww.tune(tmp_path / "tuning.json"):
        x.T.contiguous()
    assert reasons(x.T.contiguous) == [""]


def test_the_operation_by_name():
    x = torch.randn(2, 3, 5, 4)
    assert ww.operation("transpose")(x=x, y_type="bf16").equal(x.mT.bfloat16())
