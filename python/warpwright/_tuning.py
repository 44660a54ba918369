"""Tunes for the problems that a program's own arrays pose."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from . import _catalogs, _command, _native


@contextmanager
def tune(
    path: str | os.PathLike[str], *, seconds: float | None = None, device: int | None = None
) -> Iterator[None]:
    """Tunes the operations, of any library, that any thread calls within the block.

    When the block ends, the problems that the file lacks are timed, on data of their own, and the
    file is extended and loaded. `seconds` limits the search for each operation. Each of
    PyTorch's calls that warpwright.torch can serve is then raced against PyTorch's own kernel, and
    the file keeps the result.
    """
    output = Path(path).absolute()
    if device is not None and not 0 <= device < _native.device_count():
        raise ValueError(f"device is {device}, but there are {_native.device_count()} devices")
    nearest = next(folder for folder in output.parents if folder.exists())
    if output.is_dir() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OSError(f"{output} cannot be written, so the block's tuning would be lost")
    race = sys.modules.get("warpwright.torch._race")
    with tempfile.TemporaryDirectory(prefix="warpwright-") as folder:
        watching = race.watching() if race else nullcontext([])
        with _catalogs.recording(Path(folder)), watching as pytorch_calls:
            yield
        budget = [] if seconds is None else ["--budget", str(seconds)]
        variables = _visible_alone(_native.current_device() if device is None else device)
        for shapes in sorted(Path(folder).rglob("shapes*.csv")):
            operation = Path(shapes.stem).suffix.lstrip(".") or "gemm"
            words = ["tune", operation, "--shapes", str(shapes), "-o", str(output), *budget]
            if shapes.parent != Path(folder):
                words += ["--catalog", str(shapes.parent)]
            _command.run(words, RuntimeError, variables=variables)
    if output.exists():
        _catalogs.load_tuning(output)
    if race and pytorch_calls:
        race.run(pytorch_calls, output)
        _catalogs.load_tuning(output)


def _visible_alone(device: int) -> dict[str, str]:
    """The variable that makes `device` another process's first."""
    name = "WARPWRIGHT_EMULATOR_SMS" if _native.is_emulator() else "CUDA_VISIBLE_DEVICES"
    if listed := os.environ.get(name):
        return {name: listed.split(",")[device]}
    return {} if _native.is_emulator() else {name: str(device)}
