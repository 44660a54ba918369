"""Compiles SASS and PTX text, through a cache on disk."""

import contextlib
import hashlib
import importlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from . import _command, _native
from ._kernel import Format, Module, read_signatures

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_TARGET = re.compile(r"^[ \t]*\.target[ \t]+(sm_(\d+)([af]?))\b", re.MULTILINE)


class CompileError(ValueError):
    """The source is wrong. The message has the place and the cause."""


def compile(
    source: str,
    parameters: Mapping[str, object] | None = None,
    *,
    gpu: str | None = None,
    format: Format = "cubin",
    keep: str | os.PathLike[str] | None = None,
) -> Module:
    """Compiles SASS or PTX. With `parameters`, the source is a Jinja2 template.

    `gpu` is a model such as "h100" or an architecture such as "sm_90a"; by default it is the
    thread's current device. The folder `keep` gets the file of each stage.
    """
    if not isinstance(source, str):
        raise TypeError(f"source is a {type(source).__name__}, but it must be the text itself")
    if format not in get_args(Format):
        raise ValueError(f"format is {format!r}, but must be one of {', '.join(get_args(Format))}")
    target = _architecture(gpu)
    with tempfile.TemporaryDirectory(prefix="warpwright-") as scratch:
        folder = Path(scratch)
        try:
            if parameters is not None:
                source = _render(source, parameters, target, folder)
            language = _language(source)
            target = _agree(source, language, target)
            (folder / f"kernel.{language}").write_text(source)
            was_cached = _build(folder, language, target, format)
            image = (folder / f"kernel.{format}").read_bytes()
        finally:
            if keep is not None:
                shutil.copytree(folder, keep, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return Module(image, format, target, read_signatures(source, language), was_cached)


def _architecture(gpu: str | None) -> str:
    if gpu is None:
        device = _native.current_device()
        capability = 10 * _native.device_attribute(device, _COMPUTE_CAPABILITY_MAJOR)
        capability += _native.device_attribute(device, _COMPUTE_CAPABILITY_MINOR)
    elif re.fullmatch(r"sm_\d+[af]?", gpu):
        return gpu
    else:
        capability = _native.known_capability(gpu)
    return f"sm_{capability}{'a' if capability >= 90 else ''}"


def _language(source: str) -> str:
    return "ptx" if re.search(r"^\s*\.(version|entry|visible)\b", source, re.MULTILINE) else "sass"


def _agree(source: str, language: str, target: str) -> str:
    """ptxas judges PTX's own .target, but SASS is for that one alone."""
    declared = _TARGET.search(source)
    if language == "ptx" or not declared:
        return target
    if declared[2] != target.removeprefix("sm_").rstrip("af"):
        raise CompileError(f"the source is SASS for {declared[1]}, but the GPU is {target}")
    return declared[1]


def _render(template: str, parameters: Mapping[str, object], target: str, folder: Path) -> str:
    """With the generator's own filters, and with its families' macros to import."""
    errors, family, render, signature = (
        importlib.import_module(f".share.warpwright.generator.expand.{name}", __package__)
        for name in ("errors", "family", "render", "signature")
    )
    language = _language(template)
    name = f"kernel.{language}.j2"
    (folder / name).write_text(template)
    renderer = render.Renderer([folder, _command.PREFIX / "share/warpwright/sass_templates"])
    kernel = family.Kernel("kernel", name, target, {"target": target, **parameters})
    described = ", ".join(f"{key}={value!r}" for key, value in parameters.items()) or "kernel"
    try:
        header = signature.Signature("kernel", target, language, {})
        return str(renderer.render(kernel, header, described))
    except errors.InputError as error:
        raise CompileError(error.report()) from None


def _build(folder: Path, language: str, target: str, format: Format) -> bool:
    """Makes kernel.<format> in the folder. Tells whether the cache had the cubin."""
    if format == "ptx":
        if language != "ptx":
            raise ValueError("format is 'ptx', but the source is SASS, which cannot become PTX")
        return False
    words: list[str | Path] = (
        [_command.toolkit_program("ptxas"), f"--gpu-name={target}"]
        if language == "ptx"
        else [_command.COMMAND, "asm"]
    )
    words += [f"kernel.{language}", "-o", "kernel.cubin"]
    tool = os.stat(words[0])
    source = (folder / f"kernel.{language}").read_text()
    key = repr((words, tool.st_size, tool.st_mtime_ns, source)).encode()
    cubin = _read_cache(key)
    if cubin is None:
        _command.run(words, CompileError, folder)
        _write_cache(key, (folder / "kernel.cubin").read_bytes())
    else:
        (folder / "kernel.cubin").write_bytes(cubin)
    if format == "fatbin":
        number = target.removeprefix("sm_")
        images = [f"--image3=kind=elf,sm={number},file=kernel.cubin"]
        if language == "ptx":
            images.append(f"--image3=kind=ptx,sm={number},file=kernel.ptx")
        packer = _command.toolkit_program("fatbinary")
        _command.run([packer, "--64", "--create=kernel.fatbin", *images], CompileError, folder)
    return cubin is not None


def _cache_entry(key: bytes) -> Path:
    """In the generator's cache. An entry is a checksum, and then the cubin."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folder = Path(os.environ.get("WARPWRIGHT_CACHE") or caches / "warpwright/kernels")
    return folder / "python" / hashlib.sha256(key).hexdigest()


def _read_cache(key: bytes) -> bytes | None:
    try:
        entry = _cache_entry(key).read_bytes()
    except OSError:
        return None
    checksum, cubin = entry[:32], entry[32:]
    return cubin if checksum == hashlib.sha256(key + cubin).digest() else None


def _write_cache(key: bytes, cubin: bytes) -> None:
    # A reader that meets half an entry sees a wrong checksum, and compiles for itself.
    with contextlib.suppress(OSError):
        entry = _cache_entry(key)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(hashlib.sha256(key + cubin).digest() + cubin)
