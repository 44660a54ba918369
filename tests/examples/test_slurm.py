"""examples/slurm, on a real cluster of one node. Its jobs tune on the emulator."""

import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/slurm/tune.sh"
APART = ["unshare", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [str(each.getsockname()[1]) for each in (a, b)]


@pytest.fixture(scope="module")
def submit(build_folder):
    """Runs the example on a new cluster, and returns each job's name and final state."""
    if os.geteuid() != 0 or subprocess.run([*APART, "true"]).returncode != 0:
        pytest.skip("Slurm's daemons need root, with the right to make namespaces")
    variables = {
        "WARPWRIGHT": str(build_folder / "bin/warpwright"),
        "WARPWRIGHT_DEVICE": "emulator",
    }

    def run(*arguments):
        # Not pytest's folder, whose path may be too long for a socket.
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            command = [*APART, HERE / "with_slurm", folder, *free_ports(), EXAMPLE, *arguments]
            result = subprocess.run(command, env=os.environ | variables, timeout=700)
            logs = "".join(log.read_text() for log in Path(folder).glob("*.log"))
            assert result.returncode == 0, logs
            jobs = Path(folder, "jobs").read_text()
        return sorted(re.findall(r" Name=warpwright-(\w+) JobState=(\w+)", jobs))

    return run


def test_shards_are_merged_only_once_all_have_succeeded(submit, run_command, tmp_path):
    spec, shapes = tmp_path / "spec.toml", tmp_path / "our shapes.csv"
    variant = 'family = "gemm_ffma", layout = "nn", tile = [128, 64, 16]'
    spec.write_text(f"version = 1\nvariants = [{{ {variant} }}]\n")
    shapes.write_text("op,m,n,k\nnn,8,8,8\nnn,12,16,32\nnn,4,8,12\n")
    tuning, library = tmp_path / "our 100%a tuning.json", tmp_path / "library"
    arguments = (shapes, tuning, "3", "--catalog", library)

    assert submit(*arguments) == [("merge", "CANCELLED"), *[("tune", "FAILED")] * 3]
    assert str(library) in Path(f"{tuning}.parts/2.log").read_text()
    assert not tuning.exists()

    run_command("generate", spec, "--arch", "sm_90a", "-o", library)
    assert submit(*arguments) == [("merge", "COMPLETED"), *[("tune", "COMPLETED")] * 3]
    parts = Path(f"{tuning}.parts").glob("*.json")
    assert [part.read_text().count('"hash"') for part in parts] == [1, 1, 1]
    assert tuning.read_text().count('"hash"') == 3


@pytest.mark.parametrize("shards", ["0", "two", "010"])
def test_a_bad_number_of_shards_is_refused(tmp_path, shards):
    command = [EXAMPLE, "shapes.csv", tmp_path / "tuning.json", shards]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert f"SHARDS is '{shards}'" in result.stderr
    assert not list(tmp_path.iterdir())
