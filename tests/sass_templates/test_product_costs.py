"""Effects that the products' cost formulas must count. Each time was measured on an H100."""

import json

import pytest


@pytest.mark.parametrize(
    ("problem", "variant", "faster", "slower"),
    [
        # 304 and 424 µs: each wave reads A from DRAM again, and two blocks on an SM make fewer.
        (
            "f16 nt 14344 288 13520",
            "gemm_wgmma_split_f16_128x96x64",
            "pairing=3,parts=1,occupancy=2",
            "pairing=3,parts=1,occupancy=1",
        ),
        # 103 and 138 µs: the rows of B start on 16 bytes, so L2 limits it unless tiles share B.
        (
            "f16 nn 496 15880 4512",
            "gemm_wgmma_f16_128x256x64",
            "pairing=1,band_rows=2048",
            "pairing=0,band_rows=2048",
        ),
        # 403 and 596 µs: with all tiles in stream-K, each row of them reads B from DRAM.
        (
            "f32 nn 160 5592 10640",
            "gemm_ffma_f32_nn_32x64x32_8x8x4_s4_a16",
            "split=2,fill=2,spread=0",
            "split=2,fill=4,spread=0",
        ),
        # 1216 and 1609 µs: three waves take as long as four.
        (
            "f32 nn 1078 5503 5395",
            "gemm_ffma_f32_nn_128x128x16_8x16x1_s3_a4",
            "split=2,fill=2,spread=0",
            "split=0,fill=2,spread=0",
        ),
    ],
)
def test_a_much_slower_setting_is_predicted_slower(run_command, problem, variant, faster, slower):
    dtype, op, m, n, k = problem.split()
    shape = ["--dtype", dtype, "--op", op, "-m", m, "-n", n, "-k", k]
    result = run_command("explain", "gemm", *shape, "--gpu", "h100", "--all", "--json")
    (explained,) = json.loads(result.stdout)["problems"]
    predicted = {
        each["knobs"]: each["predicted_us"]
        for each in explained["candidates"]
        if each["variant"] == variant
    }
    assert predicted[slower] > 1.1 * predicted[faster]
