"""The disk cache, and what makes an expression compile again."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.fusion.device import Device

PROGRAM = """
import sys, numpy as np
from tests.fusion.device import Device
x = np.arange(64, dtype="f4")
assert (Device(sys.argv[1], "emulator").compute("3 * x + 1", x=x) == 3 * x + 1).all()
"""


def start(library, cache, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, library],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"WARPWRIGHT_CACHE": str(cache)} | variables,
        stderr=subprocess.PIPE,
        text=True,
    )


def succeeds(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors


def entries(cache):
    return [path for path in Path(cache).rglob("*") if path.is_file()]


def test_processes_share_an_entry_and_mend_a_damaged_one(library, tmp_path):
    for process in [start(library, tmp_path) for _ in range(3)]:
        succeeds(process)
    (entry,) = entries(tmp_path)
    whole, written = entry.read_bytes(), entry.stat().st_ino
    succeeds(start(library, tmp_path))
    assert entry.stat().st_ino == written
    for damaged in (b"", whole[:-9], whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]):
        entry.write_bytes(damaged)
        succeeds(start(library, tmp_path))
        assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_costs_only_time(library, tmp_path):
    (tmp_path / "file").touch()
    succeeds(start(library, tmp_path / "file" / "cache"))


def test_new_sizes_scalars_and_names_compile_nothing(emulator):
    emulator.compute("x * s - 7", x=np.ones((8, 64), "f4"), s=2.0)
    before = entries(os.environ["WARPWRIGHT_CACHE"])
    assert (emulator.compute("t*k - 7", t=np.ones((3, 5, 400), "f4"), k=9.0) == 2).all()
    assert entries(os.environ["WARPWRIGHT_CACHE"]) == before


def test_without_the_compiler_the_error_names_it(library, tmp_path):
    for name in ("libwarpwright.so", "libwarpwright_emulator.so"):
        shutil.copy(library.parent / name, tmp_path)
    process = start(tmp_path / library.name, tmp_path / "cache", LD_LIBRARY_PATH="")
    assert "could not open libwarpwright_fusion.so" in process.communicate(timeout=120)[1]


def test_threads_compile_and_run_at_once(emulator):
    def work(number):
        x = np.full(64, number, "f4")
        return (emulator.compute(f"erf(x) + {number % 3}", x=x) > number % 3 + 0.8).all()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(1, 13)))


def test_a_handle_drops_old_expressions_and_finds_them_again(library):
    device, x = Device(library, "emulator"), np.ones(8, "f4")

    def resident_megabytes_after(numbers):
        for number in numbers:
            device.evaluate(f"x{number} = x{number} * 1", **{f"x{number}": x})
        return int(Path("/proc/self/statm").read_text().split()[1]) / 256

    assert (device.compute("x * 5.5", x=x) == 5.5).all()
    full = resident_megabytes_after(range(2100))
    assert resident_megabytes_after(range(2100, 4200)) - full < 2
    assert (device.compute("x * 5.5", x=x) == 5.5).all()
