"""Tunes for the problems that a program's own arrays pose."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import _command, _native

_RECORD = "WARPWRIGHT_RECORD"


def load_tuning(path: str | os.PathLike[str]) -> None:
    """Uses a file from tune() or `warpwright tune` from now on. Later files win."""
    _native.load_tuning(os.fspath(path))


@contextmanager
def tune(
    path: str | os.PathLike[str], *, seconds: float | None = None, device: int | None = None
) -> Iterator[None]:
    """Tunes the products, convolutions and poolings that any thread calls within the block.

    When the block ends, the problems that the file lacks are timed, on data of their own, and the
    file is extended and loaded. `seconds` limits the search for each of the three operations.
    """
    output = Path(path).absolute()
    if device is not None and not 0 <= device < _native.device_count():
        raise ValueError(f"device is {device}, but there are {_native.device_count()} devices")
    with tempfile.TemporaryDirectory(prefix="warpwright-") as folder:
        usual = _native.exchange_handle(_recording_handle(f"{folder}/shapes.csv"))
        try:
            yield
        finally:
            _native.exchange_handle(usual)
        budget = [] if seconds is None else ["--budget", str(seconds)]
        variables = _visible_alone(_native.current_device() if device is None else device)
        for shapes in sorted(Path(folder).glob("shapes*.csv")):
            operation = Path(shapes.stem).suffix.lstrip(".") or "gemm"
            words = ["tune", operation, "--shapes", str(shapes), "-o", str(output), *budget]
            _command.run(words, RuntimeError, variables=variables)
    if output.exists():
        load_tuning(output)


def _recording_handle(path: str) -> object:
    """A handle reads the variable once, when it is made."""
    before = os.environ.get(_RECORD)
    os.environ[_RECORD] = path
    try:
        return _native.new_handle()
    finally:
        del os.environ[_RECORD]
        if before is not None:
            os.environ[_RECORD] = before


def _visible_alone(device: int) -> dict[str, str]:
    """The variable that makes `device` another process's first."""
    name = "WARPWRIGHT_EMULATOR_SMS" if _native.is_emulator() else "CUDA_VISIBLE_DEVICES"
    if listed := os.environ.get(name):
        return {name: listed.split(",")[device]}
    return {} if _native.is_emulator() else {name: str(device)}
