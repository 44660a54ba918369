"""The generated libraries that the process has loaded. Each has a handle of its own."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from . import _native

_RECORD = "WARPWRIGHT_RECORD"
_lock = threading.RLock()  # Guards all below, and the variable.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_loaded: dict[bytes, "Catalog"] = {}
_tuning_files: list[str] = []
_recording_folders: list[Path] = []  # The last is in use.


class Catalog:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.usual_handle = _native.new_handle(data)
        self.handle = self.usual_handle
        for path in _tuning_files:
            with contextlib.suppress(OSError):  # It was loaded once, and has gone since.
                _native.load_tuning(self.usual_handle, path)

    def follow_recording(self, number: int) -> None:
        """Calls go through a handle that records, while a folder is in use."""
        self.handle = self.usual_handle
        if _recording_folders:
            folder = _recording_folders[-1] / f"library{number}"
            folder.mkdir(exist_ok=True)
            (folder / "library.wwcat").write_bytes(self.data)
            self.handle = _recording_handle(folder, self.data)


def load(library: str | os.PathLike[str]) -> Catalog:
    path = _file_of(Path(library))
    data = _exported(path) if ".so" in path.suffixes else path.read_bytes()
    with _lock:
        if data not in _loaded:
            try:
                _loaded[data] = Catalog(data)
            except OSError as error:
                raise OSError(f"{path}: {error}") from None
            _loaded[data].follow_recording(len(_loaded) - 1)
        return _loaded[data]


def _file_of(library: Path) -> Path:
    found = sorted(library.glob("*.wwcat")) if library.is_dir() else [library]
    if len(found) != 1:
        raise FileNotFoundError(
            f"{library} has {len(found)} .wwcat files, but a generated library's folder has one"
        )
    return found[0]


def _exported(path: Path) -> bytes:
    """A library called <name> exports <name>_catalog(), which points to a ww_catalog."""
    symbol = path.name.partition(".")[0].removeprefix("lib") + "_catalog"
    function = getattr(ctypes.CDLL(str(path.absolute())), symbol, None)
    if function is None:
        raise OSError(f"{path} has no function {symbol}(), so it is not a generated library")
    function.restype = ctypes.POINTER(ctypes.c_size_t * 2)
    return ctypes.string_at(*function().contents)


def load_tuning(path: str | os.PathLike[str]) -> None:
    """Uses a file from tune() or `warpwright tune` from now on. Later files win."""
    absolute = os.path.abspath(path)
    with _lock:
        for handle in (None, *(catalog.usual_handle for catalog in _loaded.values())):
            _native.load_tuning(handle, absolute)
        _tuning_files.append(absolute)


@contextlib.contextmanager
def recording(folder: Path) -> Iterator[None]:
    """Has every call recorded: in `folder`, or beside its library's catalog in a subfolder."""

    def follow() -> None:
        for number, catalog in enumerate(_loaded.values()):
            catalog.follow_recording(number)

    with _lock:
        usual = _native.exchange_handle(_recording_handle(folder, None))
        _recording_folders.append(folder)
        follow()
    try:
        yield
    finally:
        with _lock:
            _native.exchange_handle(usual)
            _recording_folders.remove(folder)
            follow()


def _recording_handle(folder: Path, data: bytes | None) -> object:
    """A handle reads the variable once, when it is made."""
    before = os.environ.get(_RECORD)
    os.environ[_RECORD] = str(folder / "shapes.csv")
    try:
        return _native.new_handle(data)
    finally:
        del os.environ[_RECORD]
        if before is not None:
            os.environ[_RECORD] = before
