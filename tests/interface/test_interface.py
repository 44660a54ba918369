"""What a release has promised. Lines of promised.txt and files in stored/ are only ever added."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.interface.describe import describe

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "stored").iterdir())


def test_the_interface_only_grows(build_folder):
    promised, present = (
        set((HERE / "promised.txt").read_text().splitlines()),
        describe(build_folder),
    )
    # A parameter that gains a default still takes what it took.
    kept = {*present, *(re.sub(r"=.*\)$", ")", line) for line in present)}
    assert sorted(promised - kept) == [], "these would break users' programs"
    assert sorted(set(present) - promised) == [], "add these to promised.txt, for good"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def test_a_stored_spec_and_family_still_compute(run_command, stored, tmp_path):
    library = tmp_path / "library"
    run_command("generate", stored / "spec.toml", "-o", library)
    catalog = json.loads((library / "catalog.json").read_text())
    listed = (*catalog["variants"], *catalog["expressions"])
    names = [each["name"] for each in listed if not each.get("reference")]
    assert names == (stored / "names.txt").read_text().split()
    arguments = ("--catalog", library, "--shapes", stored / "shapes.csv", "--all")
    assert "0 failed" in run_command("verify", "gemm", "--device", "emulator", *arguments).stdout


def test_a_stored_librarys_early_signals_are_harmless(run_command, stored):
    """Its transforms signal the next kernel before they wait for the previous one."""
    layer = "n=1,c=8,k=8,h=6,w=6,r=3,s=3,pass=forward,max_error_growth=2"
    arguments = ("--catalog", stored / "library", "--variant", "conv_winograd*", "--set", layer)
    assert " 0 failed" in run_command("verify", "conv", "--device", "emulator", *arguments).stdout


@pytest.mark.parametrize("file", ["kernel.sass", "listing.sass"])
def test_stored_sass_still_computes(run_command, stored, tmp_path, file):
    cubin, x, y = (tmp_path / name for name in ("kernel.cubin", "x.npy", "y.npy"))
    np.save(x, np.arange(64, dtype="f4"))
    run_command("asm", stored / file, "-o", cubin)
    run_command("run", cubin, f"{x}:{y}", 0.5, 48, "--block", 64, "--device", "emulator")
    assert np.load(y).tolist() == [*np.arange(48) / 2, *range(48, 64)]


def test_a_stored_tuning_file_is_read_whole(run_command, stored, tmp_path):
    run_command("tune", "merge", stored / "tuning.json", "-o", tmp_path / "copy.json")
    copy, original = (tmp_path / "copy.json").read_text(), (stored / "tuning.json").read_text()
    assert json.loads(copy)["gpus"] == json.loads(original)["gpus"]
