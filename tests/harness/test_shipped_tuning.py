"""The tuning behind the published figures is that of today's kernels."""

from pathlib import Path

import pytest

FILES = sorted((Path(__file__).parents[2] / "tuning").glob("*.json"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_no_shipped_entry_is_stale(run_command, path):
    shape = ("-m", 8, "-n", 8, "-k", 8, "--gpu", path.stem)
    notices = run_command("explain", "gemm", *shape, "--tuning", path).stderr
    assert notices == "", "a kernel has changed: renew its entries with `warpwright tune`"
