"""A plain array in device memory, for programs that use no other GPU library."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._types import DType, Stream, dtype_name, numpy_dtype

DLPACK_CUDA = 2
LEGACY_STREAM = 1  # How both protocols write the default stream.


class Array(_native.View):
    """It has views, both protocols and no arithmetic. Its work goes to the default stream.

    `strides` count elements.
    """

    def __repr__(self) -> str:
        return f"<warpwright.Array of {self.dtype}, shape {self.shape}, on device {self.device}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_contiguous(self) -> bool:
        return self._geometry().flags.c_contiguous

    def __getitem__(self, index: Any) -> "Array":
        parts = index if isinstance(index, tuple) else (index,)
        for part in parts:
            is_basic = isinstance(part, int | np.integer | slice) or part is None or part is ...
            if isinstance(part, bool) or not is_basic:
                raise IndexError(f"{part!r} is no integer, slice, ellipsis or None")
        # With an ellipsis, NumPy gives a view even of one element.
        return self._view(self._geometry()[parts if ... in parts else (*parts, ...)])

    def transpose(self, *axes: int) -> "Array":
        return self._view(self._geometry().transpose(*axes))

    @property
    def T(self) -> "Array":
        return self.transpose()

    def reshape(self, *shape: Any) -> "Array":
        self._require_contiguous("reshaped")
        return self._view(self._geometry().reshape(*shape or [()]))

    def get(self, stream: Stream = None) -> NDArray[Any]:
        """A copy on the host, once the stream's work has ended."""
        first, last = self._span
        staged = np.empty(last - first, np.uint8)
        queue = stream_address(stream)
        if staged.size:
            source = self.address + first
            _native.copy_to_host(self.device, staged.ctypes.data, source, staged.size, queue)
        _native.synchronize_stream(self.device, queue)
        strides = [stride * self.itemsize for stride in self.strides]
        view = np.ndarray(self.shape, numpy_dtype(self.dtype), staged, -first, strides)
        return np.asarray(view, order="C")

    def set(self, values: ArrayLike, stream: Stream = None) -> None:
        """Copies from the host, converting and broadcasting, and waits for the stream."""
        self._require_contiguous("set")
        converted = np.asarray(values, numpy_dtype(self.dtype))
        staged = np.ascontiguousarray(np.broadcast_to(converted, self.shape))
        queue = stream_address(stream)
        if self.size:
            _native.copy_to_device(
                self.device, self.address, staged.ctypes.data, self.nbytes, queue
            )
        _native.synchronize_stream(self.device, queue)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address if self.size else 0, False),
            "typestr": numpy_dtype(self.dtype).str,
            "shape": self.shape,
            "strides": tuple(stride * self.itemsize for stride in self.strides),
            "stream": LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream not in (None, -1, LEGACY_STREAM):
            _native.order_streams(self.device, 0, stream_address(stream))
        return self._to_dlpack().__dlpack__(**options)

    def _require_contiguous(self, verb: str) -> None:
        if not self.is_contiguous:
            raise ValueError(
                f"the array has the strides {self.strides} for the shape {self.shape}, "
                f"but only a contiguous one can be {verb}"
            )

    def _geometry(self) -> NDArray[np.uint8]:
        """A NumPy array with our shape and strides, to work out views. It must never be read."""
        return np.lib.stride_tricks.as_strided(_ORIGIN, self.shape, self.strides, writeable=False)

    def _view(self, geometry: NDArray[np.uint8]) -> "Array":
        address = self.address + (geometry.ctypes.data - _ORIGIN.ctypes.data) * self.itemsize
        strides = geometry.strides
        return Array(address, self.dtype, geometry.shape, strides, self.device, self._owner)


_ORIGIN = np.zeros(1, np.uint8)


def stream_address(stream: Stream) -> int:
    if stream is None:
        return 0
    if protocol := getattr(stream, "__cuda_stream__", None):
        stream = (protocol() if callable(protocol) else protocol)[1]
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(address, bool) or not isinstance(address, int) or address < 0:
        raise TypeError(f"stream is {stream!r}, but it must be a CUDA stream or its handle")
    return 0 if address == LEGACY_STREAM else address


def empty(shape: int | Sequence[int], dtype: DType, device: int | None = None) -> Array:
    """An array that may hold anything, by default on the thread's current device."""
    return allocate(shape, dtype, device, pooled=False)


def allocate(shape: int | Sequence[int], dtype: DType, device: int | None, pooled: bool) -> Array:
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    device = _native.current_device() if device is None else device
    name = dtype_name(dtype)
    itemsize = Array(0, name, extents, None, device, None).itemsize
    if math.prod(extents) * itemsize >= 1 << 63:
        raise MemoryError(f"no device has room for the shape {extents}")
    memory = _native.Memory(math.prod(extents) * itemsize, device, pooled)
    return Array(memory.address, name, extents, None, device, memory)


def to_device(values: ArrayLike, device: int | None = None) -> Array:
    """A copy of a host array."""
    values = np.asarray(values)
    array = empty(values.shape, values.dtype, device)
    array.set(values)
    return array


def synchronize(device: int | None = None) -> None:
    """Waits for all work on a device, by default the thread's current one."""
    _native.synchronize_device(_native.current_device() if device is None else device)
