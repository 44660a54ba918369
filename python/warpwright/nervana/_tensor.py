"""nervanagpu's tensor."""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsInt, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._array import Array, stream_address
from . import driver
from ._tree import Lazy, OpTreeNode, Value

if TYPE_CHECKING:
    from ._backend import NervanaGPU

Shape: TypeAlias = int | Sequence[int]
Allocator: TypeAlias = Callable[[int], SupportsInt]

_DTYPES = ("float16", "float32", "int8", "int16", "int32", "uint8", "uint16", "uint32")


def _in_place(op: str) -> Callable[[Any, Any], Any]:
    return lambda tensor, other: tensor.copy(OpTreeNode(op, tensor, other))


class GPUTensor(Lazy):
    """A view of device memory. `array` is the same view for Warpwright's own functions.

    With a `take_array` of (indices, axis), the tensor stands for those slices of that view.
    """

    def __init__(
        self,
        backend: "NervanaGPU",
        shape: Shape,
        dtype: DTypeLike = np.float16,
        allocator: Allocator = driver.mem_alloc,
        base: object = None,
        gpudata: SupportsInt | None = None,
        strides: Sequence[int] | None = None,
        take_array: "tuple[GPUTensor, int] | None" = None,
        is_trans: bool = False,
        name: str | None = None,
        rounding: int = 0,
    ) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if self.dtype.name not in _DTYPES:
            raise TypeError(f"dtype is {self.dtype}, but it must be one of {', '.join(_DTYPES)}")
        extents = [*map(operator.index, shape if isinstance(shape, Sequence) else [shape])]
        if min(extents, default=0) < 0:
            raise ValueError(f"shape is {shape}, but no extent can be negative")
        count: int = math.prod(extents)
        if gpudata is None and count:
            gpudata = allocator(count * self.dtype.itemsize)
        address = 0 if gpudata is None else int(gpudata)
        device = base.array.device if isinstance(base, GPUTensor) else _native.current_device()
        self.array: Array = Array(
            address, self.dtype.name, extents, strides, device, (gpudata, base)
        )
        if take_array is not None:
            extents[take_array[1]] = take_array[0].size

        self.backend, self.allocator, self.base, self.gpudata = backend, allocator, base, gpudata
        self.shape, self.strides = tuple(extents), self.array.strides
        self.size: int = math.prod(extents)
        self.nbytes = self.size * self.dtype.itemsize
        self.take_array, self.is_trans, self.name = take_array, is_trans, name
        self.rounding = kept_bits(rounding)
        self.kahan_count = self.kahan_reset = 0

    def __repr__(self) -> str:
        return (
            f"Array({self.ptr:#x}) name:{self.name} dtype:{self.dtype} shape:{self.shape} "
            f"strides:{self.strides} is_trans:{self.is_trans} is_contiguous:{self.is_contiguous}"
        )

    def __int__(self) -> int:
        return self.ptr

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def ptr(self) -> int:
        return self.array.address

    @property
    def is_contiguous(self) -> bool:
        return self.take_array is None and self.array.is_contiguous

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        stream = stream_address(self.backend.stream)
        interface = self.strided("lent to other code").__cuda_array_interface__
        return interface | ({"stream": stream} if stream else {})

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Without this, NumPy would index its way down to an array of no elements."""
        if copy is False:
            raise ValueError("the tensor is in device memory, so NumPy can only have a copy")
        return np.asarray(self.get(self.backend.stream), dtype)

    def set(self, ary: ArrayLike) -> Self:
        values = np.asarray(ary)
        if values.size != self.size:
            raise ValueError(f"ary has the shape {values.shape}, but the tensor has {self.shape}")
        if self.is_contiguous:
            self.array.set(values.reshape(self.shape), self.backend.stream)
            return self
        exact = self._view(self.array, take_array=self.take_array, rounding=0)
        exact.copy(self.backend.array(values.reshape(self.shape), self.dtype))
        return self

    def copy_from(self, a: ArrayLike) -> Self:
        return self.set(a)

    def get(self, stream: driver.Stream | None = None) -> NDArray[Any]:
        return self.plain().get(stream)

    def asnumpyarray(self) -> NDArray[Any]:
        return self.get()

    def asbuffer(self) -> memoryview:
        """For libraries, such as MPI's, that tell a device address from the host's."""
        self._require_contiguous("a buffer")
        return memoryview((ctypes.c_byte * self.nbytes).from_address(self.ptr))

    def plain(self) -> Array:
        """The elements as a strided array, which for a take() is a copy."""
        if self.take_array is None:
            return self.array
        return GPUTensor(self.backend, self.shape, self.dtype).copy(self).array

    def as_indices(self) -> Array:
        if self.dtype.kind == "f":
            raise TypeError(f"indices have the type {self.dtype}, but they must be integers")
        if self.size != max(self.shape, default=1) and self.size:
            raise ValueError(f"indices have the shape {self.shape}, but they must be a vector")
        array = self.plain()
        step = next((s for s, n in zip(array.strides, self.shape, strict=True) if n > 1), 1)
        return Array(array.address, array.dtype, (self.size,), (step,), array.device, array)

    def __getitem__(self, index: Any) -> "GPUTensor":
        parts = list(index) if isinstance(index, tuple) else [index]
        if self.take_array is not None and all(map(_is_everything, parts)):
            return self
        places = [at for at, part in enumerate(parts) if isinstance(part, _INDEX_VECTORS)]
        if not places:
            return self._view(self.strided("indexed")[index])
        if len(places) > 1:
            raise IndexError("only one axis can be indexed by a vector")
        indices, parts[places[0]] = parts[places[0]], slice(None)
        view = self[tuple(parts)]
        # An ellipsis before the vector hides how many axes are there, so count from the end.
        before, after = parts[: places[0]], parts[places[0] :]
        if any(part is ... for part in before):
            return view.take(indices, -sum(map(_gives_axis, after)))
        return view.take(indices, sum(map(_gives_axis, before)))

    def __setitem__(self, index: Any, value: "Value | ArrayLike") -> None:
        self[index].copy(value)

    def fill(self, value: float) -> Self:
        return self.copy(value)

    def copy(self, a: Any) -> Self:
        """Assigns to this tensor."""
        if isinstance(a, np.ndarray | list | tuple):
            values = np.asarray(a)
            return self.set(
                values if values.size == self.size else np.broadcast_to(values, self.shape)
            )
        if self.size == 0:
            return self
        device, stream = self.array.device, stream_address(self.backend.stream)
        if not isinstance(a, Lazy) and self.is_contiguous and _is_positive_zero(a):
            _native.set_bytes(device, self.ptr, 0, self.nbytes, stream)
        elif isinstance(a, GPUTensor) and self._has_the_bytes_of(a):
            if a.ptr != self.ptr:
                _native.copy_on_device(device, self.ptr, a.ptr, self.nbytes, stream)
        else:
            self.backend.execute(self, a)
        return self

    def take(self, indices: Any, axis: int, out: "GPUTensor | None" = None) -> "GPUTensor":
        if not -len(self.shape) <= axis < len(self.shape):
            raise ValueError(f"axis is {axis}, but the tensor has the shape {self.shape}")
        if not isinstance(indices, GPUTensor):
            indices = self.backend.array(_as_int32(indices), np.int32)
        indices.as_indices()
        view = self._view(self.strided("indexed"), take_array=(indices, axis % len(self.shape)))
        return view if out is None else out.copy(view)

    def reshape(self, *shape: Any) -> "GPUTensor":
        return self._view(self.strided("reshaped").reshape(*shape))

    def share(
        self, shape: Shape, dtype: DTypeLike | None = None, name: str | None = None
    ) -> "GPUTensor":
        self._require_contiguous("shared")
        shared = GPUTensor(
            self.backend, shape, dtype or self.dtype, self.allocator, self, self.ptr,
            name=name, rounding=self.rounding,
        )  # fmt: skip
        if shared.nbytes > self.nbytes:
            raise ValueError(f"shape is {shape}: {shared.nbytes} bytes, out of only {self.nbytes}")
        return shared

    @property
    def T(self) -> "GPUTensor":
        axes = [*reversed(range(len(self.shape)))]
        if len(axes) > 2:  # The first is a batch.
            axes.insert(0, axes.pop())
        return self._view(self.strided("transposed").transpose(*axes), is_trans=not self.is_trans)

    def transpose(self, out: "GPUTensor | None" = None) -> "GPUTensor":
        return self.T if out is None else out.copy(self.T)

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ipow__ = _in_place("divide"), _in_place("power")

    def _has_the_bytes_of(self, other: "GPUTensor") -> bool:
        if (other.dtype, other.size) != (self.dtype, self.size):
            return False
        is_apart = other.ptr == self.ptr or abs(other.ptr - self.ptr) >= self.nbytes
        return is_apart and self.is_contiguous and other.is_contiguous

    def _view(self, array: Array, **changes: Any) -> "GPUTensor":
        kept: dict[str, Any] = {
            "is_trans": self.is_trans,
            "name": self.name,
            "rounding": self.rounding,
        }
        base = self.base if isinstance(self.base, GPUTensor) else self
        return GPUTensor(
            self.backend, array.shape, self.dtype, self.allocator, base, array.address,
            array.strides, **kept | changes,
        )  # fmt: skip

    def strided(self, verb: str) -> Array:
        if self.take_array is not None:
            raise ValueError(f"the result of take() cannot be {verb}; assign it to a tensor first")
        return self.array

    def _require_contiguous(self, role: str) -> None:
        if not self.is_contiguous:
            raise ValueError(f"only a contiguous tensor can be {role}, and this is {self}")


_INDEX_VECTORS = (GPUTensor, np.ndarray, list)


def kept_bits(rounding: int) -> int:
    if rounding < 0:
        raise ValueError(f"rounding is {rounding}, but it must be a number of bits, or 0 for none")
    return 10 if rounding and isinstance(rounding, bool | np.bool_) else int(rounding)


def _as_int32(indices: ArrayLike) -> NDArray[np.int32]:
    given = np.asarray(indices)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"indices have the type {given.dtype}, but they must be integers")
    whole = given.astype(np.int32)
    if (whole != given).any():
        raise IndexError(f"the index {given[whole != given][0]} does not fit in int32")
    return whole


def _is_everything(part: object) -> bool:
    return part is ... or (isinstance(part, slice) and part == slice(None))


def _gives_axis(part: object) -> bool:
    return part is None or isinstance(part, slice)


def _is_positive_zero(value: object) -> bool:
    return isinstance(value, int | float) and value == 0 and math.copysign(1, value) > 0
