"""The distinct instruction words of compiled code: our seeds and the toolkit's libraries."""

import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from . import elf

# A row for each distinct word: its low half, its high half, and how often it occurs.
Words = NDArray[np.uint64]

SEEDS = Path(__file__).with_name("seeds.ptx.j2")


def toolkit_library(name: str) -> Path:
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise SystemExit("error: nvcc is not on PATH\nnote: add the CUDA toolkit's bin folder")
    return Path(nvcc).resolve().parent.parent / "lib64" / f"lib{name}.so"


def distinct(parts: Iterable[Words]) -> Words:
    rows = np.concatenate([np.zeros((0, 3), np.uint64), *parts])
    if len(rows) == 0:
        return rows
    # Sorting by a hash is several times faster than by both halves. A collision merely leaves a
    # word listed twice.
    rows = rows[np.argsort(rows[:, 0] * np.uint64(0x9E3779B97F4A7C15) + rows[:, 1])]
    differs = (rows[1:, 0] != rows[:-1, 0]) | (rows[1:, 1] != rows[:-1, 1])
    starts = np.flatnonzero(np.concatenate([[True], differs]))
    result = rows[starts]
    result[:, 2] = np.add.reduceat(rows[:, 2], starts)
    return result


def words_of(cubin: Path) -> Words:
    halves = np.frombuffer(elf.code_of(cubin.read_bytes()), np.uint64).reshape(-1, 2)
    return distinct([np.column_stack([halves, np.ones(len(halves), np.uint64)])])


def library_words(name: str, target: str, cache: Path) -> Words:
    """Also leaves the rows in the cache as a flat file, which the round-trip tool reads."""
    library = toolkit_library(name)
    stored = cache / f"{target}-{name}-{library.stat().st_size}.words"
    if not stored.exists():
        with tempfile.TemporaryDirectory() as folder:
            command = ["cuobjdump", "-xelf", target.rstrip("a"), str(library)]
            subprocess.run(command, cwd=folder, capture_output=True, check=False)
            distinct(words_of(cubin) for cubin in Path(folder).iterdir()).tofile(stored)
    return np.fromfile(stored, np.uint64).reshape(-1, 3)


def seed_words(target: str, cache: Path) -> Words:
    template = jinja2.Template(SEEDS.read_text(), trim_blocks=True)
    source = template.render(target=target, version=int(target.strip("sma_")))
    stored = cache / f"{target}-seeds-{zlib.crc32(source.encode()):08x}.words"
    if not stored.exists():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "seeds.ptx").write_text(source)
            levels = ("-O3", "-O0")  # Unoptimized code has forms of its own.
            for level in levels:
                command = ["ptxas", "-arch", target, level, "seeds.ptx", "-o", f"seeds{level}"]
                run = subprocess.run(
                    command, cwd=folder, capture_output=True, text=True, check=False
                )
                if run.returncode != 0:
                    raise SystemExit(f"error: the seeds do not compile for {target}:\n{run.stderr}")
            distinct(words_of(Path(folder, f"seeds{level}")) for level in levels).tofile(stored)
    return np.fromfile(stored, np.uint64).reshape(-1, 3)
