"""The parts of pycuda.driver that nervanagpu programs use.

Every context is its device's primary one, which PyTorch and CuPy share.
"""

import ctypes
import math
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self, SupportsInt

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._array import Array, stream_address
from .._fusion import evaluate

Error = RuntimeError


class device_attribute(IntEnum):
    MAX_THREADS_PER_BLOCK = 1
    MAX_SHARED_MEMORY_PER_BLOCK = 8
    WARP_SIZE = 10
    CLOCK_RATE = 13
    MULTIPROCESSOR_COUNT = 16
    MEMORY_CLOCK_RATE = 36
    GLOBAL_MEMORY_BUS_WIDTH = 37
    L2_CACHE_SIZE = 38
    MAX_THREADS_PER_MULTIPROCESSOR = 39
    COMPUTE_CAPABILITY_MAJOR = 75
    COMPUTE_CAPABILITY_MINOR = 76


class event_flags(IntEnum):
    DEFAULT = 0
    BLOCKING_SYNC = 1
    DISABLE_TIMING = 2


class host_alloc_flags(IntEnum):
    PORTABLE = 1
    DEVICEMAP = 2
    WRITECOMBINED = 4


def init(flags: int = 0) -> None:
    _native.device_count()


@dataclass(frozen=True)
class Device:
    number: int

    def __post_init__(self) -> None:
        if not 0 <= self.number < self.count():
            raise ValueError(f"there is no device {self.number}, only {self.count()} from 0 up")

    @staticmethod
    def count() -> int:
        return _native.device_count()

    def name(self) -> str:
        return _native.device_name(self.number)

    def get_attribute(self, attribute: int) -> int:
        return _native.device_attribute(self.number, int(attribute))

    def get_attributes(self) -> dict[device_attribute, int]:
        return {attribute: self.get_attribute(attribute) for attribute in device_attribute}

    def compute_capability(self) -> tuple[int, int]:
        major = self.get_attribute(device_attribute.COMPUTE_CAPABILITY_MAJOR)
        return major, self.get_attribute(device_attribute.COMPUTE_CAPABILITY_MINOR)

    def total_memory(self) -> int:
        return _native.memory_info(self.number)[1]

    def retain_primary_context(self) -> "Context":
        return Context(self)

    def make_context(self, flags: int = 0) -> "Context":
        context = Context(self)
        context.push()
        return context


class _Stack(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Context] = []


_stack = _Stack()


class Context:
    def __init__(self, device: Device) -> None:
        self._device = device

    def push(self) -> None:
        _native.make_current(self._device.number)
        _stack.contexts.append(self)

    @staticmethod
    def pop() -> None:
        if not _stack.contexts:
            raise Error("this thread has no context to pop")
        _stack.contexts.pop()
        _native.make_current(_stack.contexts[-1]._device.number if _stack.contexts else -1)

    def detach(self) -> None:
        if self.get_current() is self:
            self.pop()

    @staticmethod
    def get_current() -> "Context | None":
        return _stack.contexts[-1] if _stack.contexts else None

    @staticmethod
    def get_device() -> Device:
        return Device(_native.current_device())

    @staticmethod
    def synchronize() -> None:
        _native.synchronize_device(_native.current_device())


def _release_with(
    owner: object, release: Callable[[int, int], None], device: int, handle: int
) -> None:
    weakref.finalize(owner, release, device, handle).atexit = False


class Stream:
    def __init__(self, flags: int = 0) -> None:
        self._device = _native.current_device()
        self.handle = _native.create_stream(self._device, flags)
        _release_with(self, _native.destroy_stream, self._device, self.handle)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        _native.synchronize_stream(self._device, self.handle)

    def is_done(self) -> bool:
        return _native.is_stream_done(self._device, self.handle)

    def wait_for_event(self, event: "Event") -> None:
        _native.wait_for_event(self._device, self.handle, event.handle)


class Event:
    def __init__(self, flags: int = 0) -> None:
        self._device = _native.current_device()
        self.handle = _native.create_event(self._device, int(flags))
        _release_with(self, _native.destroy_event, self._device, self.handle)

    def record(self, stream: Stream | None = None) -> Self:
        _native.record_event(self._device, self.handle, stream_address(stream))
        return self

    def synchronize(self) -> Self:
        _native.synchronize_event(self._device, self.handle)
        return self

    def query(self) -> bool:
        return _native.is_event_done(self._device, self.handle)

    def time_since(self, start: "Event") -> float:
        """In milliseconds."""
        return _native.milliseconds_between(self._device, start.handle, self.handle)

    def time_till(self, end: "Event") -> float:
        return end.time_since(self)


class DeviceAllocation:
    def __init__(self, bytes: int) -> None:
        if bytes < 0:
            raise ValueError(f"bytes is {bytes}, but it cannot be negative")
        self._memory: _native.Memory | None = _native.Memory(bytes, _native.current_device(), True)

    def __int__(self) -> int:
        if self._memory is None:
            raise ValueError("this device memory has been freed")
        return self._memory.address

    __index__ = __int__

    def free(self) -> None:
        self._memory = None


def mem_alloc(bytes: int) -> DeviceAllocation:
    """From the device's pool, in the order of the default stream and so of every blocking one."""
    return DeviceAllocation(int(bytes))


def mem_get_info() -> tuple[int, int]:
    """The free bytes and all bytes. The pool's count as used."""
    return _native.memory_info(_native.current_device())


def pagelocked_empty(
    shape: int | Sequence[int], dtype: DTypeLike, order: Any = "C", mem_flags: int = 0
) -> NDArray[Any]:
    count = math.prod(shape) if isinstance(shape, Sequence) else shape
    size, device = max(count * np.dtype(dtype).itemsize, 1), _native.current_device()
    address = _native.allocate_pinned(device, size, int(mem_flags))
    memory = (ctypes.c_byte * size).from_address(address)
    _release_with(memory, _native.free_pinned, device, address)
    return np.ndarray(shape, dtype, memoryview(memory), order=order)


def pagelocked_zeros(
    shape: int | Sequence[int], dtype: DTypeLike, order: Any = "C", mem_flags: int = 0
) -> NDArray[Any]:
    array = pagelocked_empty(shape, dtype, order, mem_flags)
    array.fill(0)
    return array


def pagelocked_empty_like(array: NDArray[Any], mem_flags: int = 0) -> NDArray[Any]:
    return pagelocked_empty(
        array.shape, array.dtype, "F" if np.isfortran(array) else "C", mem_flags
    )


def pagelocked_zeros_like(array: NDArray[Any], mem_flags: int = 0) -> NDArray[Any]:
    return pagelocked_zeros(
        array.shape, array.dtype, "F" if np.isfortran(array) else "C", mem_flags
    )


def _host_memory(name: str, buffer: Any, written: bool) -> tuple[int, int]:
    view = memoryview(buffer)
    if not view.contiguous:
        raise ValueError(f"{name} has the strides {view.strides}, but it must be contiguous")
    if written and view.readonly:
        raise ValueError(f"{name} is read-only")
    return np.asarray(view).ctypes.data, view.nbytes


def memcpy_htod_async(dest: SupportsInt, src: Any, stream: Stream | None = None) -> None:
    source, size = _host_memory("src", src, written=False)
    _native.copy_to_device(
        _native.current_device(), int(dest), source, size, stream_address(stream)
    )


def memcpy_dtoh_async(dest: Any, src: SupportsInt, stream: Stream | None = None) -> None:
    target, size = _host_memory("dest", dest, written=True)
    _native.copy_to_host(_native.current_device(), target, int(src), size, stream_address(stream))


def memcpy_dtod_async(
    dest: SupportsInt, src: SupportsInt, size: int, stream: Stream | None = None
) -> None:
    device = _native.current_device()
    _native.copy_on_device(device, int(dest), int(src), size, stream_address(stream))


def memcpy_htod(dest: SupportsInt, src: Any) -> None:
    memcpy_htod_async(dest, src)
    _native.synchronize_stream(_native.current_device(), 0)


def memcpy_dtoh(dest: Any, src: SupportsInt) -> None:
    memcpy_dtoh_async(dest, src)
    _native.synchronize_stream(_native.current_device(), 0)


def memset_d8_async(dest: SupportsInt, data: int, count: int, stream: Stream | None = None) -> None:
    device = _native.current_device()
    _native.set_bytes(device, int(dest), int(data) & 0xFF, count, stream_address(stream))


def memset_d16_async(
    dest: SupportsInt, data: int, count: int, stream: Stream | None = None
) -> None:
    _fill(dest, "uint16", data, count, stream)


def memset_d32_async(
    dest: SupportsInt, data: int, count: int, stream: Stream | None = None
) -> None:
    _fill(dest, "uint32", data, count, stream)


def _fill(dest: SupportsInt, dtype: str, data: int, count: int, stream: Stream | None) -> None:
    words = Array(int(dest), dtype, (count,), None, _native.current_device(), dest)
    evaluate("data", data=int(data), out=words, stream=stream)


# The driver does not wait for these on the default stream either.
memcpy_dtod = memcpy_dtod_async
memset_d8, memset_d16, memset_d32 = memset_d8_async, memset_d16_async, memset_d32_async
