"""What only a GPU can show: other libraries' streams, graphs, contexts, IPC and the host's time."""

import copy
import ctypes
import statistics
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_call_costs_the_host_no_more_than_pytorchs(torch):
    a, b = torch.randn(2, 128, 128, dtype=torch.float16, device="cuda")

    def microseconds(function):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):  # Too few to fill the driver's queue.
            function(a, b)
        return (time.perf_counter() - start) / 200 * 1e6

    samples = [(microseconds(ww.matmul), microseconds(torch.matmul)) for _ in range(31)]
    ours, theirs = map(statistics.median, zip(*samples, strict=True))
    print(f"host time: warpwright.matmul {ours:.2f} us, torch.matmul {theirs:.2f} us")
    assert ours <= theirs


def test_pytorchs_current_stream_is_followed(torch):
    a = torch.zeros(64, 64, device="cuda")
    ww.matmul(a, a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert ww.matmul(a.fill_(1), a).eq(64).all()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_training_step_in_a_cuda_graph(torch, dtype):
    import warpwright.torch as wt

    nn, place = torch.nn, {"device": "cuda", "dtype": getattr(torch, dtype)}
    stock = nn.Sequential(nn.Conv2d(8, 16, 3), nn.Tanh(), nn.Flatten(), nn.Linear(576, 8)).to(
        **place
    )
    model, x = copy.deepcopy(stock), torch.zeros(4, 8, 8, 8, **place)
    graph = torch.cuda.CUDAGraph()
    with wt.enable(slower=True):
        with torch.cuda.stream(torch.cuda.Stream()):
            model(x).sum().backward()
        torch.cuda.synchronize()
        model.zero_grad()
        wt.report(clear=True)
        with torch.cuda.graph(graph):
            model(x).square().sum().backward()
    assert wt.report().served >= 5
    x.normal_()
    graph.replay()
    stock(x).square().sum().backward()
    gradients = [[each.grad for each in side.parameters()] for side in (model, stock)]
    torch.testing.assert_close(*gradients, rtol=2e-2, atol=2e-2)


def test_pytorchs_memory_does_not_grow_over_100_000_calls(torch):
    a = torch.ones(16, 16, device="cuda")
    ww.matmul(a, a)
    before = torch.cuda.memory_allocated()
    for _ in range(100_000):
        ww.matmul(a, a)
    assert torch.cuda.memory_allocated() == before


def test_cupy(integers):
    cupy = pytest.importorskip("cupy")
    values = integers(8, 8)
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.asarray(values)
        result = ww.evaluate("p + 1", p=ww.matmul(a.T, a[:, :5]))
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), values.T @ values[:, :5] + 1)
    assert_array_equal(cupy.asarray(ww.to_device(values)).get(), values)


def test_two_contexts_on_one_gpu(integers):
    cuda, values = ctypes.CDLL("libcuda.so.1"), integers(8, 8)
    in_primary = ww.to_device(values)
    ww.matmul(in_primary, in_primary)
    context, current = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    try:
        a = ww.to_device(values)
        assert_array_equal(ww.matmul(a, a).get(), values @ values)
        cuda.cuCtxGetCurrent(ctypes.byref(current))
        assert current.value == context.value
        del a
    finally:
        cuda.cuCtxPopCurrent_v2(ctypes.byref(current))
    assert_array_equal(ww.matmul(in_primary, in_primary).get(), values @ values)
    assert cuda.cuCtxDestroy_v2(context) == 0


SHARING = """
import torch, warpwright

def child(a, out):
    warpwright.matmul(a, a, out=out)
    torch.cuda.synchronize()

if __name__ == "__main__":
    a, out = torch.ones(2, 64, 64, device="cuda")
    torch.cuda.synchronize()
    process = torch.multiprocessing.get_context("spawn").Process(target=child, args=(a, out))
    process.start()
    process.join()
    assert out.eq(64).all()
"""


def test_a_tensor_shared_by_an_ipc_handle(torch, run_python, tmp_path):
    (tmp_path / "sharing.py").write_text(SHARING)
    run_python(tmp_path / "sharing.py")


def test_pytorch_takes_our_arrays(torch):
    array = ww.to_device(np.arange(6, dtype=np.float32).reshape(2, 3)).T
    tensor = torch.from_dlpack(array)
    assert tensor.data_ptr() == array.address
    assert tensor.tolist() == [[0, 3], [1, 4], [2, 5]]
