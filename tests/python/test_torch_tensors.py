"""PyTorch's tensors in the plain functions, which autograd does not see."""

import pytest

import warpwright as ww

torch = pytest.importorskip("torch")

WRITES = {
    "evaluate": lambda y: ww.evaluate("y = y + 1", y=y),
    "matmul": lambda y: ww.matmul(torch.ones(3, 2), torch.ones(2, 3), out=y[0, 0]),
    "conv": lambda y: ww.conv(torch.ones_like(y), torch.ones(1, 1, 1, 1), out=y),
    "pool": lambda y: ww.pool(torch.ones_like(y), 1, out=y),
}
READS = {
    "evaluate": lambda x: ww.evaluate("x + 1", x=x),
    "linear": lambda x: ww.linear(torch.ones(2, 3), x[0, 0]),
    "alpha": lambda x: ww.matmul(torch.ones(2, 2), torch.ones(2, 2), alpha=x[0, 0, 0, 0]),
    "conv": lambda x: ww.conv(x, torch.ones(1, 1, 1, 1)),
    "pool": lambda x: ww.pool(x, 1),
}


@pytest.fixture(autouse=True)
def default_device(torch_device):
    with torch.device(torch_device):
        yield


@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_known_to_the_backward_pass(name):
    a, saved = torch.ones(1, 1, 3, 3, requires_grad=True), torch.ones(1, 1, 3, 3)
    loss = (a * saved).sum()
    WRITES[name](saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        WRITES[name](torch.ones(1, 1, 3, 3))


@pytest.mark.parametrize("call", [*READS.values(), *WRITES.values()])
def test_a_gradient_is_never_dropped_in_silence(call):
    x = torch.ones(1, 1, 3, 3, requires_grad=True)
    with pytest.raises(ValueError, match="requires a gradient.*warpwright.torch"):
        call(x)
    assert x._version == 0
    with torch.no_grad():
        call(x)
    assert x._version == (call in WRITES.values())


def test_nor_is_a_tangent():
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(ValueError, match="x has a tangent"):
        READS["evaluate"](forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_random_numbers_follow_manual_seed():
    x = torch.ones(256)

    def masks():
        torch.manual_seed(3)
        return torch.stack([ww.evaluate("x * dropout(0.5)", x=x) for _ in range(2)])

    first = masks()
    assert torch.equal(first, masks())
    assert not torch.equal(*first)
    torch.manual_seed(3)
    ww.evaluate("x + 1", x=x)  # This draws nothing.
    assert torch.equal(ww.evaluate("x * dropout(0.5)", x=x), first[0])


@pytest.mark.gpu
def test_each_replay_of_a_graph_draws_anew():
    x, graph = torch.ones(256), torch.cuda.CUDAGraph()
    ww.evaluate("x * dropout(0.5)", x=x)
    with torch.cuda.graph(graph):
        y = ww.evaluate("x * dropout(0.5)", x=x)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert not torch.equal(first, y)


@pytest.mark.parametrize("room", [1 << 40, 0])
def test_a_workspace_is_pytorchs_and_shrinks_to_fit(room):
    asked = []

    class Scarce(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if (keywords or {}).get("dtype") == torch.uint8:
                asked.append(arguments[1])
                if arguments[1] > room:
                    raise torch.cuda.OutOfMemoryError
            return function(*arguments, **keywords or {})

    a = torch.ones(32, 16385, dtype=torch.float16)
    with Scarce():
        product = ww.matmul(a, a.T, dtype="float32")
    assert (product == 16385).all()
    assert asked[0] > 0
    assert asked == sorted(set(asked), reverse=True)


@pytest.mark.gpu
def test_a_workspace_in_a_named_stream():
    a, stream = torch.ones(32, 16385, dtype=torch.float16), torch.cuda.Stream()
    torch.cuda.synchronize()
    product = ww.matmul(a, a.T, dtype="float32", stream=stream)
    stream.synchronize()
    assert (product == 16385).all()


def test_nvidias_override_forbids_tf32(monkeypatch):
    import warpwright.torch  # noqa: F401 (it opens PyTorch)

    allows_tf32 = ww._native.pytorch_allows_tf32
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
        assert allows_tf32(True)
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        assert not allows_tf32(True)
