"""Our cubins on an H100. With -s, it prints the speed of rescheduled code against ptxas's."""

import functools
import sys
from ctypes import c_int, c_size_t, c_uint32
from pathlib import Path

import numpy as np
import pytest

from tests.asm import edits, tools
from tests.asm.device import Device, DeviceError

BLOCKS, THREADS, ROUNDS = 4224, 128, 64
OUTPUTS = BLOCKS * THREADS * 8
MAX_THREADS, STATIC_SHARED_BYTES, LOCAL_BYTES = 0, 1, 3  # Attributes of a function.
SOURCE = Path(__file__).with_name("reverse.sass")


@pytest.fixture(scope="module")
def device():
    try:
        return Device()
    except DeviceError as error:
        pytest.skip(str(error))


def check_reverse(device, image):
    function = device.function(image, "reverse")
    assert device.attribute(function, MAX_THREADS) == 128
    assert device.attribute(function, STATIC_SHARED_BYTES) == 512
    assert device.attribute(function, LOCAL_BYTES) == 16
    values = np.arange(128, dtype=np.uint32) ** 2
    out = device.upload(np.zeros(128, np.uint32))
    device.launch(function, 1, 128, [out, c_uint32(3), device.upload(values)], shared=512)
    assert np.array_equal(device.download(out, 128), values[::-1] * 3 + 512)
    device.launch(device.function(image, "nothing"), 2, 32, [])


@pytest.mark.parametrize("flags", [[], ["--strip"]])
def test_a_cubin_from_scratch_runs(device, flags):
    check_reverse(device, tools.assemble(SOURCE.read_text(), *flags))


def test_a_cubin_from_scratch_runs_from_a_fatbin(device, tmp_path):
    cubin, fatbin = tmp_path / "a.cubin", tmp_path / "a.fatbin"
    cubin.write_bytes(tools.assemble(SOURCE.read_text()))
    image = f"--image3=kind=elf,sm=90a,file={cubin}"
    tools.succeed(tools.tool("fatbinary"), f"--create={fatbin}", "--compress-all", image)
    check_reverse(device, fatbin.read_bytes())


def test_a_cubin_from_scratch_is_clean_under_the_sanitizer(device):
    test = f"{__file__}::test_a_cubin_from_scratch_runs"
    report = tools.succeed(tools.tool("compute-sanitizer"), sys.executable, "-m", "pytest", test)
    assert "2 passed" in report and "ERROR SUMMARY: 0 errors" in report


@pytest.fixture(scope="module")
def measure(device):
    values = device.upload(np.random.default_rng(1).uniform(-1, 1, 1 << 22).astype(np.float32))
    out = device.upload(np.empty(OUTPUTS, np.uint32))
    arguments = [out, values, c_int(ROUNDS), device.tensor_map(values, 2048, 32)]

    @functools.cache
    def result_and_time(name, edit):
        function = device.function(edits.version(edit), name)
        device.call("cuMemsetD32_v2", out, 0, c_size_t(OUTPUTS))
        times = [device.launch(function, BLOCKS, THREADS, arguments) for _ in range(5)]
        return device.download(out, OUTPUTS), min(times)

    return result_and_time


@pytest.mark.parametrize("name", edits.NAMES)
@pytest.mark.parametrize("edit", ["round_trip", *edits.CHANGES])
def test_nvcc_kernels_give_the_same_bits(measure, name, edit):
    expected, original_time = measure(name, "original")
    result, time = measure(name, edit)
    assert len(np.unique(expected[:8192])) > 4
    assert np.array_equal(result, expected)
    if edit == "rescheduled":
        print(f"{name:18} {original_time:8.1f} us, rescheduled {original_time / time:.3f} as fast")
