"""The timing table and the passes, judged by an H100."""

from ctypes import c_uint32

import numpy as np
import pytest

from tests.asm import tools
from tests.asm.device import Device, DeviceError
from tests.asm.passes import timing_probes
from tests.asm.passes.random_program import SALT, THREADS, Program, module


@pytest.fixture(scope="module")
def device():
    try:
        return Device()
    except DeviceError as error:
        pytest.skip(str(error))


def test_dependent_pairs_work_at_the_assemblers_distance(device):
    results = list(timing_probes.measure_all(device, step=7))
    assert [result for result in results if not result.chosen_works] == []
    assert sum(result.least > 1 for result in results) > 30, "the probes notice short distances"


def test_random_programs_keep_their_results(device):
    programs = [Program(seed) for seed in range(100)]
    image = tools.assemble(module(programs))

    def result(kernel, program):
        memory = device.upload(program.input)
        device.launch(device.function(image, kernel), 1, THREADS, [memory, c_uint32(SALT)])
        return device.download(memory, program.input.size)

    for seed, program in enumerate(programs):
        assert np.array_equal(result(f"passes{seed}", program), result(f"plain{seed}", program)), (
            seed
        )
