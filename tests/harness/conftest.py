"""A tiny library of sound and flawed variants, and a way to run the measuring verbs on it."""

from pathlib import Path

import pytest

FAULTS = ["none", "tail", "stray", "reads_c", "split", "wave", "picky"]


@pytest.fixture(scope="session")
def generate_flawed(run_command, tmp_path_factory):
    def generate(faults, revision=0):
        folder = tmp_path_factory.mktemp("flawed")
        (folder / "spec.toml").write_text(
            f'version = 1\nname = "flawed"\narchitectures = ["sm_90a"]\n'
            f'family_folders = ["{Path(__file__).parent / "families"}"]\n'
            f'[[variants]]\nfamily = "gemm_flawed"\nfault = {faults}\nrevision = {revision}\n'
        )
        run_command("generate", folder / "spec.toml", "-o", folder / "library")
        return folder / "library"

    return generate


@pytest.fixture(scope="session")
def flawed(generate_flawed):
    return generate_flawed(FAULTS)


@pytest.fixture
def measure(run_command, flawed):
    """Runs a verb on an emulated GPU of six SMs."""

    def run(verb, *arguments, catalog=flawed, **keywords):
        where = ("--device", "emulator", "--catalog", catalog)
        return run_command(verb, "gemm", *where, *arguments, WARPWRIGHT_EMULATOR_SMS=6, **keywords)

    return run


@pytest.fixture
def shapes(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("op,m,n,k\nnn,8,8,8\nnn,9,16,256\nnn,3,8,12\n")
    return path
