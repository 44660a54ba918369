"""Just enough of the CUDA driver, through ctypes, to launch the kernels of a cubin on an H100."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np

COMPUTE_CAPABILITY_MAJOR = 75


class DeviceError(RuntimeError):
    pass


class Device:
    def __init__(self) -> None:
        try:
            self.driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DeviceError("there is no GPU driver") from error
        major, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
        if major.value != 9:
            raise DeviceError("the GPU is not an sm_90")
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise DeviceError(f"{name} failed with {status}")

    def upload(self, array: np.ndarray) -> c_uint64:
        pointer, size = c_uint64(), c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", byref(pointer), size)
        self.call("cuMemcpyHtoD_v2", pointer, c_void_p(array.ctypes.data), size)
        return pointer

    def download(self, pointer: c_uint64, count: int) -> np.ndarray:
        array = np.empty(count, np.uint32)
        self.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), pointer, c_size_t(array.nbytes))
        return array

    def tensor_map(self, pointer: c_uint64, side: int, box: int) -> c_uint64:
        """Describes a square float32 matrix, and returns the description's device address."""
        space = np.zeros(256, np.uint8)
        encoded = space[-space.ctypes.data % 128 :][:128]
        float32, pair = 7, c_uint32 * 2
        extents, strides = (c_uint64 * 2)(side, side), (c_uint64 * 1)(4 * side)
        layout = (float32, 2, pointer, extents, strides, pair(box, box), pair(1, 1))
        self.call("cuTensorMapEncodeTiled", c_void_p(encoded.ctypes.data), *layout, 0, 0, 0, 0)
        return self.upload(encoded)

    def function(self, image: bytes, name: str) -> c_void_p:
        library, kernel, function = c_void_p(), c_void_p(), c_void_p()
        self.call("cuLibraryLoadData", byref(library), image, None, None, 0, None, None, 0)
        self.call("cuLibraryGetKernel", byref(kernel), library, name.encode())
        self.call("cuKernelGetFunction", byref(function), kernel)
        return function

    def attribute(self, function: c_void_p, which: int) -> int:
        value = c_int()
        self.call("cuFuncGetAttribute", byref(value), which, function)
        return value.value

    def launch(
        self, function: c_void_p, blocks: int, threads: int, arguments: Sequence, shared: int = 0
    ) -> float:
        """Runs a kernel to its end, and returns the microseconds that it took."""
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        start, end, milliseconds = c_void_p(), c_void_p(), c_float()
        for event in (start, end):
            self.call("cuEventCreate", byref(event), 0)
        self.call("cuEventRecord", start, None)
        shape = (blocks, 1, 1, threads, 1, 1, shared)
        self.call("cuLaunchKernel", function, *shape, None, pointers, None)
        self.call("cuEventRecord", end, None)
        self.call("cuCtxSynchronize")
        self.call("cuEventElapsedTime", byref(milliseconds), start, end)
        return 1000 * milliseconds.value
