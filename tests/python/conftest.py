"""Imports the package from the build folder. With WARPWRIGHT_DEVICE=gpu, the tests use the GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = Path(os.environ.get("WARPWRIGHT_BUILD", ROOT / "build")) / "python"
ON_EMULATOR = os.environ.setdefault("WARPWRIGHT_DEVICE", "emulator") == "emulator"
os.environ["WARPWRIGHT_EMULATOR_SMS"] = "4,2"
for name in ("WARPWRIGHT_TUNING", "WARPWRIGHT_RECORD", "NVIDIA_TF32_OVERRIDE"):
    os.environ.pop(name, None)
if ON_EMULATOR:
    os.environ["JAX_PLATFORMS"] = "cpu"  # The machine may have a GPU all the same.
    os.environ["OMP_NUM_THREADS"] = "1"  # The order of PyTorch's sums follows it.
os.environ["PYTHONPATH"] = os.pathsep.join([str(PACKAGES), *sys.path[1:]])
sys.path.insert(0, str(PACKAGES))


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs WARPWRIGHT_DEVICE=gpu")
    config.addinivalue_line("markers", "emulator: needs host arrays, or two devices")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and ON_EMULATOR:
        pytest.skip("needs a GPU, and WARPWRIGHT_DEVICE=gpu")
    if item.get_closest_marker("emulator") and not ON_EMULATOR:
        pytest.skip("needs the emulator")


@pytest.fixture(autouse=True)
def seeded():
    """PyTorch and NumPy would each draw a new seed in every run."""
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def integers():
    """Makes arrays of small integers, whose products and sums are exact in every type."""
    generator = np.random.default_rng(1)
    return lambda *shape, dtype=np.float32: generator.integers(-3, 4, shape).astype(dtype)


@pytest.fixture(scope="session")
def torch_device():
    return "cpu" if ON_EMULATOR else "cuda"


@pytest.fixture(scope="session")
def run_python():
    """Runs Python with the arguments, and checks its status. Other keywords set variables."""

    def run(*arguments, status=0, **variables):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=600
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture
def exact_torch(torch_device):
    """PyTorch on the tests' device, seeded, without tf32, and with nothing served yet or after."""
    import torch

    import warpwright.torch

    torch.manual_seed(0)
    warpwright.torch.report(clear=True)
    with torch.device(torch_device), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    warpwright.torch.disable()
