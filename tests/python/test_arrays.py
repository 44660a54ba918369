"""The array protocols, devices, streams, threads and leaks, with arrays in device memory."""

import ast
import ctypes
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww
from warpwright import _native


class OnlyDlpack:
    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.streams.append(options.get("stream"))
        return self.array.__dlpack__(**options)


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class OnlyInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@pytest.fixture
def stream():
    handle = _native.create_stream(0, 1)
    yield handle
    _native.destroy_stream(0, handle)


def test_views(integers):
    values = integers(4, 6, 2)
    array = ww.to_device(values)
    for index in (1, (..., 0), (slice(None, None, -2), None, slice(1, 5)), (3, -1, 1), slice(0)):
        assert_array_equal(array[index].get(), np.asarray(values[index]), strict=True)
    assert_array_equal(array.reshape(-1, 3).T.get(), values.reshape(-1, 3).T)
    assert array.reshape((-1, 3)).shape == (16, 3)
    with pytest.raises(ValueError, match="only a contiguous one can be reshaped"):
        array.T.reshape(48)
    with pytest.raises(IndexError):
        array[[0, 1]]


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDlpack, OldDlpack, OnlyInterface])
def test_protocols_work_in_place(integers, wrap):
    a, b, whole = integers(7, 5), integers(7, 3), ww.to_device(np.zeros((5, 8), np.float32))
    operands = wrap(ww.to_device(a).T), wrap(ww.to_device(b))
    ww.matmul(*operands, out=wrap(whole[:, 2:5]))
    assert_array_equal(whole.get(), np.pad(a.T @ b, [(0, 0), (2, 3)]))
    assert_array_equal(ww.matmul(*operands).get(), a.T @ b)


def test_interfaces_are_checked(integers):
    a = ww.to_device(integers(4, 4))
    with pytest.raises(ValueError, match="out is read-only"):
        ww.matmul(a, a, out=OnlyInterface(a, data=(a.address, True)))
    with pytest.raises(ValueError, match="b has strides of .* bytes"):
        ww.matmul(a, OnlyInterface(a, strides=(16, 2)))
    host = integers(4, 4)
    with pytest.raises(ValueError, match="b is at 0x.*not in any device's memory"):
        ww.matmul(a, OnlyInterface(a, data=(host.ctypes.data, False)))
    with pytest.raises(ValueError, match="b is in host memory"):
        ww.matmul(a, host)


@pytest.mark.emulator
def test_read_only_dlpack_is_not_written(integers):
    a, frozen = integers(4, 4), integers(4, 4)
    frozen.flags.writeable = False
    assert_array_equal(ww.matmul(OnlyDlpack(frozen), a), frozen @ a)
    with pytest.raises(ValueError, match="out is read-only"):
        ww.matmul(a, a, out=OnlyDlpack(frozen))


def test_the_producer_is_told_the_stream(integers, stream):
    a = ww.to_device(integers(4, 4))
    told = OnlyDlpack(a)
    ww.matmul(told, a)
    ww.matmul(told, a, stream=stream)
    ww.matmul(OnlyInterface(a, stream=stream), told)
    assert told.streams == [1, stream, stream]


@pytest.mark.emulator
def test_work_goes_to_the_stream(integers):
    a, gone = ww.to_device(integers(4, 4)), _native.create_stream(0, 0)
    _native.destroy_stream(0, gone)
    with pytest.raises(RuntimeError, match="no such handle"):
        ww.matmul(a, a, stream=gone)
    with pytest.raises(RuntimeError, match="no such handle"):
        ww.matmul(OnlyInterface(a, stream=gone), OnlyInterface(a, stream=gone))


@pytest.mark.emulator
def test_two_devices_from_two_threads(integers):
    values = integers(8, 8)
    arrays = [ww.to_device(values, device) for device in (0, 1)]

    def work(first):
        _native.make_current(first)
        results = [ww.matmul(array, OnlyInterface(array)) for array in arrays * 3]
        assert _native.current_device() == first
        return results

    with ThreadPoolExecutor(2) as threads:
        for results in threads.map(work, (0, 1)):
            assert [result.device for result in results] == [0, 1] * 3
            for result in results:
                assert_array_equal(result.get(), values @ values)
    with pytest.raises(ValueError, match="b is on device 1, but a is on device 0"):
        ww.matmul(*arrays)
    with pytest.raises(ValueError, match="device is 2"):
        ww.empty(1, "f32", device=2)


@pytest.mark.emulator
def test_other_threads_run_during_a_call(integers):
    a = ww.to_device(integers(128, 128))
    out = ww.matmul(a, a)
    has_gone_on, calls = threading.Event(), iter(range(1000))

    def work():  # For as long as a busy machine may take to wake the other thread.
        while not has_gone_on.is_set() and next(calls, None) is not None:
            ww.matmul(a, a, out=out)

    interval, worker = sys.getswitchinterval(), threading.Thread(target=work)
    sys.setswitchinterval(1000)  # Now only a call that releases the GIL lets this thread go on.
    try:
        worker.start()
        has_gone_on.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert next(calls, None) is not None


def test_the_stub_names_what_the_module_has():
    def declared(body):
        return {node.name: node for node in body if hasattr(node, "name") and node.name[1] != "_"}

    def present(names):
        return {name for name in names if name[1] != "_"}

    body = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text()).body
    stub, constants = declared(body), {node.target.id for node in body if hasattr(node, "target")}
    assert set(stub) | constants == present(dir(_native))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert set(declared(node.body)) == present(dir(getattr(_native, name)))


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_uint * 10),)


def allocated_bytes():
    """Modulo 2^32. Resident memory would also follow the kernel's whims, such as huge pages."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = MallocInfo
    *_, mapped, _, _, in_heaps, _, _ = mallinfo().counts
    return mapped + in_heaps + 16 * sys.getallocatedblocks()


def test_nothing_leaks_over_100_000_calls(integers):
    # The emulator needs milliseconds for a kernel, so there most of the products are empty.
    a, b = ww.to_device(integers(4, 4)), ww.to_device(integers(4, 4))
    usual = a[:0] if _native.is_emulator() else a
    out = ww.matmul(usual, b)
    old, interface = OldDlpack(usual), OnlyInterface(b)

    def work(rounds):
        for index in range(rounds):
            ww.matmul(usual, b, out=out)
            ww.linear(usual, b, out=out)
            ww.matmul(old, interface, out=out)
            try:  # noqa: SIM105
                ww.matmul(a, b, out=a)
            except ValueError:
                pass
            if index % 500 == 0:
                ww.matmul(old, b), ww.matmul(a, b)

    def state():
        return _native.memory_info(0)[0], [sys.getrefcount(x) for x in (a, b._owner, usual, old)]

    work(1000)
    before, allocated = state(), allocated_bytes()
    work(25_000)
    assert state() == before
    growth = ctypes.c_int(allocated_bytes() - allocated).value
    assert growth < 200_000  # The smallest leak would be 16 bytes a round.


def test_a_missing_gpu_is_no_silent_fallback(run_python):
    program = "import numpy, warpwright; warpwright.matmul(*numpy.ones((2, 4, 4), 'f4'))"
    output = run_python("-c", program, status=1, WARPWRIGHT_DEVICE="gpu")
    assert "WARPWRIGHT_DEVICE=emulator" in output


@pytest.mark.emulator
def test_a_full_device_raises_memory_error():
    with pytest.raises(MemoryError, match="allocate 4398046511104 bytes"):
        ww.empty((1 << 20, 1 << 20), np.float32)


def test_jax_arrays_give_jax_arrays(integers, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    values = integers(8, 8)
    a = jax.numpy.asarray(values) + 1
    result = ww.matmul(a, a)
    assert isinstance(result, jax.Array)
    assert_array_equal(result, (values + 1) @ (values + 1))
    with pytest.raises(TypeError, match="out is a JAX array"):
        ww.matmul(a, a, out=result)


@pytest.mark.emulator
@pytest.mark.parametrize("manner", ["copies unless forbidden", "refuses", "copies and says so"])
def test_an_output_is_written_or_refused_but_never_copied(manner):
    class Lender:
        def __init__(self):
            self.array = np.zeros(3, np.float32)
            self.__dlpack_device__ = self.array.__dlpack_device__

        def __dlpack__(self, *, max_version=None, copy=None):
            if copy is False and manner == "refuses":
                raise BufferError("a copy is needed")
            copies = copy is None or manner == "copies and says so"
            return self.array.__dlpack__(max_version=max_version, copy=copies)

    x, y = Lender(), Lender()
    if manner == "copies unless forbidden":
        ww.evaluate("y = x + 1", x=x, y=y)
        assert_array_equal(y.array, 1)
    else:
        with pytest.raises(ValueError, match="y .* copy"):
            ww.evaluate("y = x + 1", x=x, y=y)
