"""What differs among array libraries. _native.Call asks here when it has no quicker way.

A library is never imported for its own sake: whoever passes its arrays has done that.
"""

import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from . import _array, _native
from ._array import DLPACK_CUDA, LEGACY_STREAM, empty, stream_address
from ._native import View
from ._types import AnyArray, dtype_name, numpy_dtype

__all__ = [
    "allocate", "deliver", "delivered", "draw", "is_number", "keep_for", "stream_address",
    "view_of", "workspace_allocator",
]  # fmt: skip

HOST = -1
_DLPACK_MANAGED = 13


@cache
def _library(kind: type) -> str:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "jaxlib" in packages:
        return "jax"
    return next((name for name in ("torch", "cupy", "jax", "numpy") if name in packages), "")


def is_number(value: object) -> bool:
    if isinstance(value, np.generic):  # The types of ml_dtypes are not registered as numbers.
        return value.dtype.kind in "biuf" or type(value).__module__ == "ml_dtypes"
    return isinstance(value, numbers.Real)


def view_of(name: str, array: AnyArray, stream: int | None, written: bool) -> View:
    """`stream` is the call's, if it has one yet."""
    library = _library(array.__class__)
    if isinstance(array, np.ndarray):
        return _from_interface(name, array, array.__array_interface__, array.dtype, HOST, None)
    if library == "jax" and written:
        raise TypeError(f"{name} is a JAX array, which cannot be changed")
    if hasattr(array, "__dlpack__"):
        lent = array.detach() if library == "torch" else array
        return _from_dlpack(name, lent, library, stream, written)
    if interface := getattr(array, "__cuda_array_interface__", None):
        return _from_cuda_interface(name, array, interface)
    raise TypeError(
        f"{name} is a {type(array).__name__}, but it must be an array "
        "with __dlpack__ or __cuda_array_interface__"
    )


def _from_dlpack(
    name: str, array: AnyArray, library: str, stream: int | None, written: bool
) -> View:
    kind, device = array.__dlpack_device__()
    options = {}
    current = None
    if kind in (DLPACK_CUDA, _DLPACK_MANAGED):
        current = _current_stream(library, device)
        stream = current if stream is None else stream
        options["stream"] = stream or LEGACY_STREAM  # The library makes it wait for the array.
    # PyTorch lends only the tensors of its current device.
    is_guarded = library == "torch" and kind == DLPACK_CUDA
    with sys.modules["torch"].cuda.device(device) if is_guarded else nullcontext():
        try:
            capsule = array.__dlpack__(
                **options, max_version=(1, 0), **({"copy": False} if written else {})
            )
        except TypeError:  # From before DLPack 1.0.
            capsule = array.__dlpack__(**options)
        except BufferError as error:
            raise ValueError(f"{name} cannot be used where it lies: {error}") from error
    return View._from_capsule(capsule, current, name)


def _current_stream(library: str, device: int) -> int | None:
    if library == "torch":
        return stream_address(sys.modules["torch"].cuda.current_stream(device))
    if library == "cupy":
        return stream_address(sys.modules["cupy"].cuda.get_current_stream(device))
    return None


def _from_cuda_interface(name: str, array: AnyArray, interface: Mapping[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, which Warpwright cannot follow")
    address = interface["data"][0]
    device = _native.device_holding(address) if address else _native.current_device()
    if device == HOST:
        raise ValueError(f"{name} is at {address:#x}, which is not in any device's memory")
    stream = None if interface.get("stream") is None else stream_address(interface["stream"])
    return _from_interface(name, array, interface, np.dtype(interface["typestr"]), device, stream)


def _from_interface(
    name: str,
    array: AnyArray,
    interface: Mapping[str, Any],
    dtype: np.dtype[Any],
    device: int,
    stream: int | None,
) -> View:
    address, read_only = interface["data"]
    strides = interface.get("strides")
    if strides is not None:
        if any(stride % max(dtype.itemsize, 1) for stride in strides):
            raise ValueError(
                f"{name} has strides of {strides} bytes, "
                f"but they must be multiples of an element's {dtype.itemsize}"
            )
        strides = [stride // max(dtype.itemsize, 1) for stride in strides]
    shape = interface["shape"]
    return View(address, dtype_name(dtype), shape, strides, device, array, read_only, stream, name)


def allocate(
    like: AnyArray, shape: tuple[int, ...], dtype: str, device: int, stream: int | None
) -> AnyArray:
    """`stream` is the one that the caller has named, if any."""
    library = _library(like.__class__)
    if library == "torch" and stream is not None and like.is_cuda:
        # A block of the current stream's might still be in use there.
        with sys.modules["torch"].cuda.stream(_torch_stream(like, stream)):
            return allocate(like, shape, dtype, device, None)
    if library == "torch":  # It parses separate extents half a microsecond sooner than a tuple.
        return like.new_empty(*shape or [()], dtype=getattr(sys.modules["torch"], dtype))
    if library == "cupy":
        with like.device:
            return sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
    return np.empty(shape, numpy_dtype(dtype)) if device == HOST else empty(shape, dtype, device)


def workspace_allocator(
    like: AnyArray, device: int, stream: int | None, is_chosen: bool
) -> Callable[[int], AnyArray | None] | None:
    """A function that gives bytes for work in `stream`, or None when memory has run out.

    There is none if the library's cache could hand those bytes to another stream too early.
    """
    library = _library(like.__class__)
    if library == "torch":
        return partial(_torch_workspace, like, device, stream if is_chosen else None)
    if device == HOST or (is_chosen if library == "cupy" else stream):
        return None

    def attempt(size: int) -> AnyArray | None:
        try:
            if library == "cupy":
                return allocate(like, (size,), "uint8", device, None)
            return _array.allocate(size, "uint8", device, pooled=True)
        except MemoryError:
            return None

    return attempt


def _torch_workspace(like: AnyArray, device: int, stream: int | None, size: int) -> AnyArray | None:
    try:
        return allocate(like, (size,), "uint8", device, stream)
    except sys.modules["torch"].cuda.OutOfMemoryError:
        return None


def _torch_stream(tensor: AnyArray, stream: int) -> Any:
    cuda = sys.modules["torch"].cuda
    return (
        cuda.ExternalStream(stream, tensor.device) if stream else cuda.default_stream(tensor.device)
    )


def keep_for(tensor: AnyArray, stream: int) -> None:
    """Stops PyTorch from reusing the tensor's memory before the stream's work so far has ended."""
    tensor.record_stream(_torch_stream(tensor, stream))


def draw(like: AnyArray, stays_on_device: bool) -> AnyArray | int:
    """63 bits from PyTorch's generator for the tensor's device, or else from that for the CPU."""
    device = like.device if stays_on_device else "cpu"
    torch = sys.modules["torch"]
    bits = torch.empty(1, dtype=torch.int64, device=device).random_()
    return bits if stays_on_device else int(bits)


def delivered(call: _native.Call, allocated: AnyArray, axes: Sequence[int] | None) -> AnyArray:
    """The caller's result: a dense array from the call, with its axes put in the order `axes`."""
    if axes is not None:
        is_torch = _library(allocated.__class__) == "torch"
        allocated = allocated.permute(*axes) if is_torch else allocated.transpose(*axes)
    return call.deliver(allocated)


def deliver(like: AnyArray, allocated: AnyArray) -> AnyArray:
    """JAX lends no memory to write to, so it takes over a finished array."""
    if _library(like.__class__) != "jax":
        return allocated
    numpy = sys.modules["jax"].numpy
    return (numpy.asarray if isinstance(allocated, np.ndarray) else numpy.from_dlpack)(allocated)
