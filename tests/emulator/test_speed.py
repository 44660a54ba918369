"""The emulator is fast enough to verify every variant in each test run."""

import os


def test_a_product_of_side_256_takes_under_two_seconds(run_command):
    # Processor time, because other tests share the machine. It includes the float64 reference.
    before = os.times()
    shape = ["-m", 256, "-n", 256, "-k", 256, "--dtype", "f32"]
    result = run_command("verify", "gemm", "--device", "emulator", *shape)
    after = os.times()
    assert "gemm_ffma" in result.stdout
    user = after.children_user - before.children_user
    assert user + after.children_system - before.children_system < 2
