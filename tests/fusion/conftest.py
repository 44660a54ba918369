"""Every test runs on the emulator, and on a GPU if there is one."""

import os

import numpy as np
import pytest

from tests.fusion.device import Device, Failure


@pytest.fixture(scope="session")
def library(build_folder, tmp_path_factory):
    os.environ["WARPWRIGHT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # With few SMs, small problems are already split among blocks.
    os.environ.setdefault("WARPWRIGHT_EMULATOR_SMS", "2")
    return next(build_folder.glob("lib*/**/libwarpwright.so"))


@pytest.fixture(scope="session", params=["emulator", "gpu"])
def device(request, library):
    try:
        return Device(library, request.param)
    except Failure as failure:
        if request.param == "gpu":
            pytest.skip(str(failure))
        raise


@pytest.fixture(scope="session")
def emulator(library):
    return Device(library, "emulator")


@pytest.fixture
def random():
    return np.random.default_rng(6)
