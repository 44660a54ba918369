"""f32_split releases its stages out of order, which not every ring can take."""

import pytest

# With half of the shared memory, this tile has five stages for its four loading warps.
SPEC = """\
version = 1
architectures = ["sm_90a"]

[[variants]]
family = "gemm_wgmma_split"
type = "f32_split"
tile = [64, 96]
"""


@pytest.fixture(scope="module")
def catalog(run_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planes")
    (folder / "planes.toml").write_text(SPEC)
    run_command("generate", folder / "planes.toml", "-o", folder / "library")
    return folder / "library"


@pytest.mark.parametrize("seed", [0, 1])
def test_no_legal_ring_overwrites_a_plane_in_use(run_command, catalog, seed):
    problem = "--dtype f32_split -m 64 -n 96 -k 1024 --knobs pairing=0,parts=1"
    arguments = ["gemm", "--device", "emulator", "--catalog", catalog, *problem.split()]
    assert "0 failed" in run_command("verify", *arguments, WARPWRIGHT_EMULATOR_SEED=seed).stdout


def test_a_stored_spec_of_copyless_planes_builds_the_copying_kernels(run_command, tmp_path):
    spec = SPEC.replace("wgmma_split", "wgmma_copyless").replace("tile = [64, 96]", "rows = 64")
    (tmp_path / "stored.toml").write_text(spec)
    run_command("generate", tmp_path / "stored.toml", "-o", tmp_path / "library")
    problem = (
        "--dtype f32_split -m 20 -n 24 -k 100 --variant gemm_wgmma_copyless_f32_split_128x64x64"
    )
    arguments = ["gemm", "--device", "emulator", "--catalog", tmp_path / "library"]
    assert "0 failed" in run_command("verify", *arguments, *problem.split()).stdout
