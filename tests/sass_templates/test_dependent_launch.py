"""A kernel that lets the next one start and then runs long hangs an H100 that changes processes."""

import pytest


def test_the_sass_kernels_start_the_next_after_their_main_loop(build_folder):
    sources = [path.read_text() for path in build_folder.glob("default_library/sources/*.sass")]
    looping = [source for source in sources if "BRA next_stage" in source and "sm_90" in source]
    assert len(looping) > 50
    for source in looping:
        assert source.index("PREEXIT") > source.rindex("BRA next_stage")


# The emulator faults on a long run after the signal. Two SMs give each block 24 tiles.
@pytest.mark.parametrize(("k", "alpha"), [(0, 1), (16, 0), (16, 1)])
def test_the_persistent_kernel_signals_near_its_end_whatever_paces_it(run_command, k, alpha):
    shape = ["-m", 48 * 128, "-n", 256, "-k", k, "--dtype", "f16", "--set"]
    shape += [f"alpha={alpha},beta=1,activation=gelu,device_scalars=1"]
    only = ["--variant", "gemm_wgmma_f16_128x256x64", "--device", "emulator"]
    run_command("verify", "gemm", *shape, *only, WARPWRIGHT_EMULATOR_SMS=2)
