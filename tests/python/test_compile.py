"""Compiling and launching from Python."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpwright as ww

SCALE = (Path(__file__).parents[1] / "emulator/scale.sass").read_text()

FILL = """
.version 8.4
.target {{ target }}
.address_size 64
// .entry commented(.param .u32 out)
.visible .entry fill(.param .u64 .ptr .global .align 4 to, .param .s32 first,
                     .param .align 4 .b8 pair[8])
{
    .reg .u64 %to;
    .reg .s32 %value, %more;
    ld.param.u64 %to, [to];
    ld.param.s32 %value, [first];
    ld.param.s32 %more, [pair+4];
{% for index in range(count) %}
    st.global.s32 [%to+{{ 4 * index }}], %value;
    add.s32 %value, %value, %more;
{% endfor %}
    ret;
}
"""

TOTAL = """#include "common/reduce.cuh"
__global__ void total(const float* x, float factor, float* out) {
  const float sum = kit::warp_sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *out = factor * sum + {{ offset }};
}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("format", ["cubin", "fatbin"])
def test_sass_runs(format):
    x = ww.to_device(np.arange(6, dtype=np.float32))
    ww.compile(SCALE, format=format)["scale"](x, 2, 4, grid=1, block=64)
    assert_array_equal(x.get(), [0, 2, 4, 6, 4, 5])


@pytest.mark.parametrize("format", ["cubin", "fatbin", pytest.param("ptx", marks=pytest.mark.gpu)])
def test_a_ptx_template_runs(format, tmp_path):
    module = ww.compile(FILL, {"count": 3}, format=format, keep=tmp_path / "stages")
    assert list(module) == ["fill"]
    x = ww.to_device(np.zeros(4, np.int32))
    module["fill"](x, -1, np.array([0, 5], np.int32).tobytes(), grid=1, block=(1, 1))
    assert_array_equal(x.get(), [-1, 4, 9, 0])
    assert (tmp_path / f"stages/kernel.{format}").read_bytes() == module.image
    assert "[%to+8]" in (tmp_path / "stages/kernel.ptx").read_text()


@pytest.mark.parametrize("format", ["cubin", "fatbin"])
def test_cuda_runs_with_the_kit(format, tmp_path):
    module = ww.compile(TOTAL, {"offset": 2}, format=format, keep=tmp_path / "stages")
    x, total = ww.to_device(np.arange(32, dtype=np.float32)), ww.empty(1, "f32")
    module["total"](x, 0.5, total, grid=1, block=32)
    assert total.get()[0] == 0.5 * 496 + 2
    assert ".entry" in (tmp_path / "stages/kernel.ptx").read_text()
    assert ww.compile(TOTAL, {"offset": 2}).was_cached


def test_cuda_kernels_are_found_by_their_names_in_the_source():
    source = """
    extern "C" __global__ void plain(int) {}
    namespace mine { __global__ void inner(int, int) {} }
    __global__ void twice(int) {}
    __global__ void twice(float) {}"""
    module = ww.compile(source, format="ptx")
    assert [len(module.signatures[module[name].name]) for name in ("plain", "mine::inner")] == [
        1,
        2,
    ]
    with pytest.raises(KeyError, match="several kernels"):
        module["twice"]


@pytest.mark.emulator
def test_host_arrays_are_written_and_faults_reported():
    scale, x = ww.compile(SCALE)["scale"], np.ones(4, np.float32)
    scale(x, 3.0, 4, grid=1, block=64)
    assert_array_equal(x, 3)
    with pytest.raises(RuntimeError, match="(?s)out of bounds.*kernel.sass:15"):
        scale(x, 3.0, 5, grid=1, block=64)


def test_a_named_gpu_needs_no_device(run_python):
    program = (
        f"import warpwright as w; print(w.compile({FILL!r}, dict(count=1), gpu='a100').target)"
    )
    assert run_python("-c", program, WARPWRIGHT_DEVICE="gpu", CUDA_VISIBLE_DEVICES="") == "sm_80\n"
    assert b".target sm_89" in ww.compile(FILL, {"count": 1}, gpu="sm_89", format="ptx").image


def test_the_cache_is_used_and_mended(cache):
    first = ww.compile(SCALE)
    assert not first.was_cached
    assert ww.compile(SCALE).was_cached
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    again = ww.compile(SCALE)
    assert not again.was_cached
    assert again.image == first.image
    assert not ww.compile(SCALE.replace("FMUL", "FADD")).was_cached


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SCALE.replace("FMUL", "FMOL"), {}, "kernel.sass:16:.*FMOL"),
        (SCALE, {"gpu": "a100"}, "SASS for sm_90a, but the GPU is sm_80"),
        (SCALE, {"gpu": "h1000"}, "'h1000' is not a known GPU"),
        (SCALE, {"format": "ptx"}, "cannot become PTX"),
        (FILL, {"parameters": {}}, "kernel.ptx.j2:14: error: .*Undefined"),
        (FILL.replace("add.", "odd."), {"parameters": {"count": 1}}, "(?s)kernel.ptx.*odd"),
        (TOTAL, {"parameters": {"offset": "oops"}}, "kernel.cu.j2:4: error: .*oops"),
    ],
    ids=range(7),
)
def test_bad_sources(source, options, message):
    with pytest.raises(ValueError, match=message):
        ww.compile(source, **options)


def test_bad_launches():
    scale, x = ww.compile(SCALE)["scale"], ww.empty(4, "f32")
    for arguments, error, message in [
        ((x, 1.0), TypeError, r"takes \(x, factor, count\)"),
        ((x, x, 1), TypeError, "factor is a Array"),
        ((x, 1.0, 1.5), TypeError, "count is 1.5"),
        ((x, 1.0, 1 << 31), OverflowError, "count is 2147483648"),
        ((x, b"12", 1), ValueError, "factor is 2 bytes"),
    ]:
        with pytest.raises(error, match=message):
            scale(*arguments, grid=1, block=64)
    with pytest.raises(ValueError, match="grid is 0"):
        scale(x, 1.0, 1, grid=0, block=64)


def test_a_missing_toolkit_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="'ptxas' from the CUDA Toolkit"):
        ww.compile(FILL, {"count": 1})
    assert ww.compile(SCALE).image.startswith(b"\x7fELF")
