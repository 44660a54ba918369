"""The stand-in for PyCUDA."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from warpwright.nervana import NervanaGPU
from warpwright.nervana import driver as drv


def test_autoinit():
    from warpwright.nervana.autoinit import context, device

    assert context.get_device() == device == drv.Device(0)
    assert device.compute_capability() >= (8, 0)
    assert device.get_attribute(drv.device_attribute.WARP_SIZE) == 32
    assert 0 < drv.mem_get_info()[0] <= device.total_memory()


def test_asynchronous_copies_between_streams(integers):
    ng, upload = NervanaGPU(default_dtype=np.float32), drv.Stream()
    source, result = drv.pagelocked_empty((4, 4), np.float32), drv.pagelocked_zeros(16, np.float32)
    source[:] = integers(4, 4)
    a, c = ng.empty((4, 4)), ng.empty((4, 4))
    start = drv.Event().record(upload)
    drv.memcpy_htod_async(a.gpudata, source, upload)
    ng.stream = drv.Stream()
    ng.stream.wait_for_event(drv.Event(drv.event_flags.DISABLE_TIMING).record(upload))
    ng.dot(a, a, c)
    drv.memcpy_dtoh_async(result, c.ptr, ng.stream)
    end = drv.Event().record(ng.stream).synchronize()
    assert end.query()
    assert ng.stream.is_done()
    assert end.time_since(start) == start.time_till(end) > 0
    assert_array_equal(result.reshape(4, 4), source @ source)


def test_memset_and_copies():
    memory, result = drv.mem_alloc(16), np.empty(4, np.uint32)
    drv.memset_d32(memory, 0xDEADBEEF, 3)
    drv.memset_d16_async(memory, 0x1234, 2)
    drv.memset_d8(memory, 7, 1)
    drv.memcpy_dtod(int(memory) + 12, memory, 4)
    drv.memcpy_dtoh(result, memory)
    assert result.tolist() == [0x12341207, 0xDEADBEEF, 0xDEADBEEF, 0x12341207]
    with pytest.raises(ValueError, match="src has the strides"):
        drv.memcpy_htod(memory, result[::2])
    with pytest.raises(ValueError, match="dest is read-only"):
        drv.memcpy_dtoh(b"1234", memory)
    memory.free()
    with pytest.raises(ValueError, match="has been freed"):
        drv.memset_d8(memory, 0, 1)


@pytest.mark.emulator
def test_contexts_stack_and_tensors_keep_their_device():
    ng = NervanaGPU(default_dtype=np.float32)
    context = drv.Device(1).make_context()
    a = ng.array(np.eye(2))
    assert drv.Context.get_current() is context
    context.detach()
    assert drv.Context.get_device() == drv.Device(0)
    assert a.T.array.device == 1
    with pytest.raises(ValueError, match="out is on device 0, but a is on device 1"):
        ng.dot(a, a, ng.empty((2, 2)))


@pytest.mark.emulator
def test_memory_comes_from_the_pool_and_returns(run_python):
    program = """
from warpwright.nervana import NervanaGPU, driver
free = driver.mem_get_info()[0]
view = NervanaGPU().zeros((100, 100))[1]
assert driver.mem_get_info()[0] == free - 20000
del view
assert driver.mem_get_info()[0] == free
"""
    run_python("-c", program, WARPWRIGHT_EMULATOR_FAIL="cuMemAlloc:1:2")
