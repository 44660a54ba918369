"""Runs the assembler and NVIDIA's tools for the tests of this folder."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = os.environ.get("WARPWRIGHT", str(ROOT / "build/bin/warpwright"))
KERNELS = Path(__file__).with_name("kernels.cu")
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def run(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in words], capture_output=True, text=True)


def succeed(*words: object) -> str:
    result = run(*words)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def tool(name: str) -> str:
    return shutil.which(name) or shutil.which(TOOLKIT / "bin" / name) or pytest.skip(f"no {name}")


@functools.cache
def compile_kernels(target: str, *flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernels.cubin")
        succeed(tool("nvcc"), f"-arch={target}", "-cubin", *flags, KERNELS, "-o", cubin)
        return cubin.read_bytes()


def read_with(image: bytes, *words: object) -> str:
    """What a command prints about a file of these bytes."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(image)
        return succeed(*words, file.name)


def disassemble(image: bytes, *flags: str) -> str:
    return read_with(image, COMMAND, "disasm", *flags)


class Refused(Exception):
    pass


def assemble(text: str, *flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "in.sass"), Path(folder, "out.cubin")
        source.write_text(text)
        result = run(COMMAND, "asm", source, "-o", cubin, *flags)
        if result.returncode == 0:
            return cubin.read_bytes()
        assert result.returncode in (1, 2) and not cubin.exists(), result.stderr
        raise Refused(result.stderr)


def insert_everywhere(listing: str, statement: str, step: int) -> str:
    """Puts a statement before every step-th instruction, where no reuse cache is in use."""
    lines, count, reusing = [], 0, False
    for line in listing.splitlines():
        if re.match(r" +\{=", line):
            if count % step == 0 and not reusing:
                lines.append(statement)
            count += 1
            reusing = ".reuse" in line
        lines.append(line)
    return "\n".join(lines) + "\n"
