"""warpwright/tensor.h through ctypes, with NumPy arrays and their views as tensors."""

import ctypes as c
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

# NumPy has no bfloat16, so such an array holds only the bits.
bf16 = np.dtype([("bf16", "u2")])
_CODES = {"f4": 1, "f2": 2, bf16: 3, "i1": 6, "i4": 7, "f8": 10, "?": 11, "u1": 12, "i2": 13}
_CODES |= {"u2": 14, "u4": 15, "i8": 16, "u8": 17}
CODES = {np.dtype(name): code for name, code in _CODES.items()}
INVALID_ARGUMENT, UNSUPPORTED = 1, 2


def to_bf16(values):
    bits = np.asarray(values, "f4").view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u2").view(bf16)


def from_bf16(array):
    return (array.view("u2").astype("u4") << 16).view("f4")


def _struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


_Integers = c.POINTER(c.c_int64)
Tensor = _struct(
    data=c.c_void_p, type=c.c_int32, rank=c.c_int32, shape=_Integers, strides=_Integers
)
Operand = _struct(
    name=c.c_char_p, kind=c.c_int64, tensor=Tensor, real=c.c_double, integer=c.c_int64
)
Options = _struct(
    size=c.c_size_t,
    random_seed=c.c_uint64,
    random_offset=c.c_uint64,
    random_offset_pointer=c.c_void_p,
    workspace=c.c_void_p,
    workspace_bytes=c.c_size_t,
)
_Result = _struct(type=c.c_int32, rank=c.c_int32, shape=c.c_int64 * 64)
_HandleOptions = _struct(
    size=c.c_size_t,
    catalogs=c.POINTER(c.c_void_p),
    count=c.c_size_t,
    device=c.c_char_p,
    rest=c.c_uint64 * 3,
)


def tensor(address, dtype, shape, strides):
    integers = c.c_int64 * len(shape)
    return Tensor(address, CODES[np.dtype(dtype)], len(shape), integers(*shape), integers(*strides))


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass
class _Mirror:
    start: int
    size: int
    address: int


class Device:
    def __init__(self, library, name):
        self.library = c.CDLL(str(library))
        self.library.ww_last_error.restype = c.c_char_p
        self.library.ww_default_catalog.restype = c.c_void_p
        catalog = c.pointer(c.c_void_p(self.library.ww_default_catalog()))
        options = _HandleOptions(c.sizeof(_HandleOptions), catalog, 1, name.encode())
        self.handle = c.c_void_p()
        self.check(self.library.ww_create_from(c.byref(options), c.byref(self.handle)))
        self.call("ww_synchronize", None)

    def check(self, status):
        if status != 0:
            raise Failure(status, self.library.ww_last_error().decode(errors="replace"))

    def call(self, function, *arguments):
        self.check(getattr(self.library, function)(self.handle, *arguments))

    def allocate(self, size):
        address = c.c_void_p()
        self.call("ww_allocate", c.c_size_t(size), c.byref(address))
        return address.value or 0

    def with_tensors(self, arrays, body):
        """Mirrors the whole of each array's base on the device, so that views keep their strides,
        alignment and overlaps, and a stray write comes back."""
        mirrors = {}

        def mirrored(array):
            base = array
            while isinstance(base.base, np.ndarray):
                base = base.base
            start, end = byte_bounds(base) if base.size else (0, 0)
            if start not in mirrors:
                mirrors[start] = new = _Mirror(start, end - start, self.allocate(end - start))
                self._copy("ww_copy_to_device", new.address, start, new.size)
            address = mirrors[start].address + array.ctypes.data - start if base.size else 0
            strides = [stride // array.itemsize for stride in array.strides]
            return tensor(address, array.dtype, array.shape, strides)

        try:
            body(*(mirrored(x) if isinstance(x, np.ndarray) else x for x in arrays))
        finally:
            for mirror in mirrors.values():
                self._copy("ww_copy_to_host", mirror.start, mirror.address, mirror.size)
                self.call("ww_free", c.c_void_p(mirror.address))

    def _copy(self, function, to, source, size):
        self.call(function, c.c_void_p(to), c.c_void_p(source), c.c_size_t(size))

    def run(self, function, *arguments):
        """Calls a prebuilt operation on the default stream."""

        def body(*values):
            self.call(function, *(c.byref(x) if isinstance(x, Tensor) else x for x in values), None)

        self.with_tensors(arguments, body)

    def evaluate(self, text, options=None, **operands):
        given = c.byref(Options(c.sizeof(Options), **options)) if options else None

        def body(*values):
            self.call("ww_evaluate", text.encode(), *_operands(operands, values), given, None)

        self.with_tensors(operands.values(), body)

    def empty_result(self, text, name="out", **operands):
        """An array of the type and shape that ww_infer() gives, with every bit set."""
        values = [
            tensor(0, x.dtype, x.shape, [0] * x.ndim) if isinstance(x, np.ndarray) else x
            for x in operands.values()
        ]
        result = _Result()
        arguments = (text.encode(), *_operands(operands, values), name.encode(), c.byref(result))
        self.call("ww_infer", *arguments)
        dtype = next(dtype for dtype, code in CODES.items() if code == result.type)
        return poisoned(result.shape[: result.rank], dtype)

    def compute(self, text, options=None, **operands):
        out = self.empty_result(text, **operands)
        self.evaluate(text, options, **operands, out=out)
        return out


def poisoned(shape, dtype):
    array = np.empty(shape, dtype)
    array.reshape(-1).view("u1")[:] = 0xFF
    return array


def _operands(names, values):
    def operand(name, value):
        if isinstance(value, Tensor):
            return Operand(name.encode(), 0, value)
        if isinstance(value, float):
            return Operand(name.encode(), 1, real=value)
        return Operand(name.encode(), 2, integer=value)

    return (Operand * len(names))(*map(operand, names, values)), c.c_size_t(len(names))
