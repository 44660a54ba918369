import functools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def cubin_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubins")

    @functools.cache
    def build(name, lines=True, target="sm_90a"):
        cubin = folder / f"{name}-{lines}-{target}.cubin"
        source = Path(__file__).with_name(f"{name}.cu")
        flags = ["-cubin", f"-arch={target}", "-std=c++17", *(["-lineinfo"] if lines else [])]
        subprocess.run(["nvcc", *flags, source, "-o", cubin], check=True)
        return cubin

    return build


@pytest.fixture
def inspect(run_command, tmp_path, monkeypatch):
    """Runs a kernel on the emulator, and gives the process and what --json wrote."""
    monkeypatch.chdir(tmp_path)
    np.save("zeros.npy", np.zeros(128, np.int32))

    def run(cubin, kernel, *options, status, arguments=("zeros.npy", "128xi32:fresh.npy")):
        output = Path("out.json")
        output.unlink(missing_ok=True)
        words = [cubin, *arguments, "--kernel", kernel, "--device", "emulator", "--json", output]
        process = run_command("run", *words, *options, status=status)
        return process, json.loads(output.read_text()) if output.exists() else None

    return run
