"""The functions of linear.h give the bits that Python's functions give."""

import ctypes
import struct
from pathlib import Path

import numpy as np
import pytest

import warpwright as ww

F16, SILU, INTERLEAVED, INT4, GPTQ = 2, 3, 2, 0, 1
FIELDS = [
    (ctypes.c_int64, "size rows n k"),
    (ctypes.c_int32, "type activation gate scale_rows"),
    (ctypes.c_void_p, "x w y bias residual packing x_scales w_scales"),
    (ctypes.c_int64, "experts ends gather tokens dy dx dw"),
    (ctypes.c_int64, "x_stride w_stride y_stride residual_stride x_scales_stride"),
    (ctypes.c_int64, "workspace workspace_bytes"),
]


class Args(ctypes.Structure):
    _fields_ = [(name, kind) for kind, names in FIELDS for name in names.split()]


class Library:
    def __init__(self):
        self._library = ctypes.CDLL(str(Path(ww.__file__).parent / "lib/libwarpwright.so"))
        self._library.ww_last_error.restype = ctypes.c_char_p
        self._handle = ctypes.c_void_p()
        assert self._library.ww_create(ctypes.byref(self._handle)) == 0

    def call(self, function, *arguments):
        """The error, if there is one."""
        status = getattr(self._library, function)(self._handle, *arguments, None)
        return self._library.ww_last_error().decode() if status else None

    def run(self, function, rows, n, k, **fields):
        numbers = {name: getattr(value, "address", value) for name, value in fields.items()}
        args = Args(ctypes.sizeof(Args), rows, n, k, type=F16, scale_rows=128, **numbers)
        return self.call(function, ctypes.byref(args))


@pytest.fixture(scope="module")
def library():
    return Library()


@pytest.fixture
def halves(integers):
    return lambda *shape: ww.to_device(integers(*shape, dtype=np.float16))


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.get(), theirs.get())


def test_packed_weights_are_checked_against_their_description(library, halves):
    def record(*values):
        return ctypes.create_string_buffer(struct.pack(*values))

    def packing(group):
        return record("q4i4q", 56, INT4, F16, 0, 1, 1, 8, 64, group)

    codes, scales = ww.to_device(np.zeros((8, 8), np.int32)), halves(2, 8)
    packed = ww.empty(4096, np.int32)
    buffer = ctypes.c_void_p(packed.address)
    for groups, error in [
        (np.arange(64) % 2, None),
        (np.arange(64) // 33, "g_idx did not give the group 1 its 32 columns"),
    ]:
        g_idx = ww.to_device(groups.astype(np.int32))
        source = record("q2i4Pq", 56, GPTQ, F16, codes.address, scales.address, 0, g_idx.address, 0)
        assert library.call("ww_pack_weights", packing(32), source, buffer) is None
        assert library.call("ww_check_packed", packing(32), buffer) == error
    error = library.call("ww_check_packed", packing(64), buffer)
    assert error == "group is 64, but the weights were packed with 32"


def test_a_dense_layer_with_every_stride(library, halves):
    x, w, bias = halves(5, 24)[:, :16], halves(16, 32)[:, :16], halves(16)
    residual, y = halves(5, 16)[:, :8], halves(5, 40)
    strides = {"x_stride": 24, "w_stride": 32, "residual_stride": 16, "y_stride": 40}
    tensors = {"x": x, "w": w, "bias": bias, "residual": residual, "y": y}
    epilogue = {"activation": SILU, "gate": INTERLEAVED}
    assert library.run("ww_linear", 5, 8, 16, **tensors, **strides, **epilogue) is None
    expected = ww.linear(x, w, bias, activation="silu", gate="interleaved", residual=residual)
    np.testing.assert_array_equal(y.get()[:, :8], expected.get())


@pytest.mark.parametrize("padding", [0, 8])
def test_one_set_of_arguments_serves_the_three_passes_of_experts(library, halves, padding):
    def padded(*shape):
        return halves(*shape[:-1], shape[-1] + padding)[..., : shape[-1]]

    x, w, dy = padded(4, 16), padded(2, 8, 16), padded(6, 8)
    ends, gather = (ww.to_device(np.array(each, np.int32)) for each in ([2, 6], [3, 0, 1, 1, 2, 0]))
    y, dx, dw = padded(6, 8), padded(6, 16), padded(2, 8, 16)
    fields = {"experts": 2, "ends": ends, "gather": gather, "tokens": 4}
    fields |= {"x": x, "w": w, "y": y, "dy": dy, "dx": dx, "dw": dw}
    if padding:
        fields |= {"x_stride": 16 + padding, "w_stride": 16 + padding, "y_stride": 8 + padding}
    for function in ("ww_experts", "ww_experts_input_gradient", "ww_experts_weight_gradient"):
        assert library.run(function, 6, 8, 16, **fields) is None
    assert_same(y, ww.experts(x, w, ends, gather=gather))
    assert_same(dx, ww.experts_input_gradient(dy, w, ends))
    assert_same(dw, ww.experts_weight_gradient(x, dy, ends, gather=gather))
    assert "for ww_experts()" in library.run("ww_linear", 6, 8, 16, **fields)
    assert "tokens is 0" in library.run("ww_experts", 6, 8, 16, **fields | {"tokens": 0})


def test_block_scales(library, halves):
    x, w, y = halves(4, 256), halves(8, 256), halves(4, 8)
    qx, qw = ww.empty((4, 256), "e4m3"), ww.empty((8, 256), "e4m3")
    x_scales, w_scales = ww.empty((2, 4), "f32"), ww.empty((1, 2), "f32")

    def wide(*values):
        return [ctypes.c_int64(getattr(each, "address", each)) for each in values]

    assert library.call("ww_quantize", F16, *wide(4, 256, x, qx, x_scales)) is None
    weights = (F16, *wide(1, 8, 256), 128, *wide(w, qw, w_scales))
    assert library.call("ww_quantize_weights", *weights) is None
    assert "x_scales" in library.run("ww_linear", 4, 8, 256, x=qx, w=qw, y=y, w_scales=w_scales)
    scales = {"x_scales": x_scales, "w_scales": w_scales}
    assert library.run("ww_linear", 4, 8, 256, x=qx, w=qw, y=y, **scales) is None
    assert_same(y, ww.linear(x, ww.quantize_weights(w)))
