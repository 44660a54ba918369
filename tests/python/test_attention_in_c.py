"""ww_attention() and its gradient give the bits that Python's functions give, for every field."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import warpwright as ww

F32, F16, BOTTOM_RIGHT, UNBOUNDED = 1, 2, 3, 2**30 - 1
STRIDED = ["q", "k", "v", "o", "lse", "o_gradient", "dq", "dk", "dv", "mask"]
FIELDS = [
    (ctypes.c_int64, "size batch heads kv_heads head_dim q_len kv_len window_left window_right"),
    (ctypes.c_int32, "type causal window_diagonal mask_type"),
    (ctypes.c_float, "scale softcap"),
    (ctypes.c_void_p, "q k v o lse sinks mask q_offsets kv_offsets kv_lengths page_table"),
    (ctypes.c_int64, "pages page_size"),
    (ctypes.c_void_p, "o_gradient dq dk dv dsinks"),
    (ctypes.POINTER(ctypes.c_int64), " ".join(f"{name}_strides" for name in STRIDED)),
    (ctypes.POINTER(ctypes.c_int64), "page_table_stride"),
    (ctypes.c_int64, "workspace workspace_bytes"),
]


class Args(ctypes.Structure):
    _fields_ = [(name, kind) for kind, names in FIELDS for name in names.split()]


@pytest.fixture
def call():
    library = ctypes.CDLL(str(Path(ww.__file__).parent / "lib/libwarpwright.so"))
    library.ww_last_error.restype = ctypes.c_char_p
    handle = ctypes.c_void_p()
    assert library.ww_create(ctypes.byref(handle)) == 0

    def call(function, arrays, **fields):
        usual = {"window_left": UNBOUNDED, "window_right": UNBOUNDED, "scale": 2.0**127}
        args = Args(ctypes.sizeof(Args), 2, 4, 2, 8, 5, 12, type=F16, **(usual | fields))
        for name, array in arrays.items():
            setattr(args, name, array.__cuda_array_interface__["data"][0])
            axes = zip(array.shape, array.strides, strict=True)
            strides = [step if size > 1 else 0 for size, step in axes]
            field = "page_table_stride" if name == "page_table" else f"{name}_strides"
            if hasattr(args, field):
                setattr(args, field, (ctypes.c_int64 * 4)(*strides))
        status = getattr(library, function)(handle, ctypes.byref(args), None)
        return library.ww_last_error().decode() if status else None

    yield call
    library.ww_destroy(handle)


@pytest.fixture
def normal():
    """Makes arrays whose two outer axes are swapped in memory."""
    generator = np.random.default_rng(0)

    def normal(first, second, *others, dtype=np.float16):
        values = generator.standard_normal((second, first, *others)).astype(dtype)
        return ww.to_device(values).transpose(1, 0, *range(2, values.ndim))

    return normal


def integers(*values):
    return ww.to_device(np.array(values, np.int32))


def assert_equal(arrays, expected):
    for array, wanted in zip(arrays, expected, strict=True):
        found = array.transpose(1, 0, *range(2, array.ndim)).get().swapaxes(0, 1)
        np.testing.assert_array_equal(found, wanted.get())


@pytest.mark.parametrize("way", ["rows", "keys", "packed"])
def test_both_passes(call, normal, way):
    batch = 1 if way == "packed" else 2
    q, o, o_gradient, dq = (normal(batch, 4, 5, 8) for _ in range(4))
    k, v, dk, dv = (normal(batch, 2, 12, 8) for _ in range(4))
    lse, dsinks = normal(batch, 4, 5, dtype=np.float32), ww.empty(4, np.float32)
    extra = {
        "rows": {"mask": normal(2, 1, 5, 1, dtype=np.float32)},
        "keys": {"mask": normal(1, 4, 1, 12, dtype=np.float32), "kv_lengths": integers(7, 11)},
        "packed": {"q_offsets": integers(0, 2, 5), "kv_offsets": integers(0, 8, 12)},
    }[way] | {"sinks": ww.to_device(np.arange(4, dtype=np.float32))}
    fields = {"window_left": 3, "window_right": 1, "window_diagonal": BOTTOM_RIGHT}
    fields |= {"scale": 0.5, "softcap": 2.0, "mask_type": F32}
    options = {"window": (3, 1), "window_diagonal": "bottom_right", "scale": 0.5, "softcap": 2.0}

    arrays = {"q": q, "k": k, "v": v, "o": o, "lse": lse, **extra}
    assert call("ww_attention", arrays, **fields) is None
    assert_equal([o, lse], ww.attention(q, k, v, return_lse=True, **options, **extra))

    arrays |= {"o_gradient": o_gradient, "dq": dq, "dk": dk, "dv": dv, "dsinks": dsinks}
    assert call("ww_attention_gradient", arrays, **fields) is None
    expected = ww.attention_gradient(q, k, v, o, lse, o_gradient, **options, **extra)
    assert_equal([dq, dk, dv], expected[:3])
    np.testing.assert_array_equal(dsinks.get(), expected[3].get())


def test_a_paged_cache(call, normal):
    q, o, k, v = normal(2, 4, 5, 8), normal(2, 4, 5, 8), normal(7, 2, 4, 8), normal(7, 2, 4, 8)
    table = integers([6, 0, 2, 0], [1, 5, 3, 0])[:, :3]
    arrays = {"q": q, "k": k, "v": v, "o": o, "page_table": table}
    assert call("ww_attention", arrays, pages=7, page_size=4, causal=BOTTOM_RIGHT) is None
    assert_equal([o], [ww.attention(q, k, v, causal="bottom_right", page_table=table)])
    assert "page_size is 0" in call("ww_attention", arrays, pages=7)
    assert "softcap is -1" in call("ww_attention", arrays, softcap=-1)
    assert "from 1e-30 to 1e30" in call("ww_attention", arrays, softcap=3e38)
    assert "no backward" in call("ww_attention_gradient", arrays, pages=7, page_size=4)
