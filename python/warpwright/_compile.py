"""Compiles CUDA C++, PTX and SASS text, with the generator's stages and through its cache."""

import importlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from . import _command, _native
from ._kernel import Format, Module, read_signatures

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_TEMPLATES = _command.PREFIX / "share/warpwright/sass_templates"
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
    """Compiles CUDA C++, PTX or SASS. With `parameters`, the source is a Jinja2 template.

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
            if language == "cu":
                language, source = "ptx", (folder / "kernel.ptx").read_text()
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
    if re.search(r"^\s*\.kernel\b", source, re.MULTILINE):
        return "sass"
    if re.search(r"^\s*\.(version|entry|visible)\b", source, re.MULTILINE):
        return "ptx"
    return "cu" if re.search(r"\b__global__\b", source) else "sass"


def _agree(source: str, language: str, target: str) -> str:
    """ptxas judges PTX's own .target, but SASS is for that one alone."""
    declared = _TARGET.search(source)
    if language != "sass" or not declared:
        return target
    if declared[2] != target.removeprefix("sm_").rstrip("af"):
        raise CompileError(f"the source is SASS for {declared[1]}, but the GPU is {target}")
    return declared[1]


def _expander(module: str) -> Any:
    return importlib.import_module(f".share.warpwright.generator.expand.{module}", __package__)


def _render(template: str, parameters: Mapping[str, object], target: str, folder: Path) -> str:
    """With the generator's own filters, and with its families' macros to import."""
    language = _language(template)
    name = f"kernel.{language}.j2"
    (folder / name).write_text(template)
    renderer = _expander("render").Renderer([folder, _TEMPLATES])
    kernel = _expander("family").Kernel("kernel", name, target, {"target": target, **parameters})
    described = ", ".join(f"{key}={value!r}" for key, value in parameters.items()) or "kernel"
    try:
        header = _expander("signature").Signature("kernel", target, language, {})
        if language != "cu":
            return str(renderer.render(kernel, header, described))
        lines = renderer.lines(kernel, header, described)
        return "\n".join(_expander("cuda").with_places(lines)) + "\n"
    except _expander("errors").InputError as error:
        raise CompileError(error.report()) from None


def _headers(source: str, target: str) -> dict[str, str]:
    """The texts of the kit's headers that the source includes, by name."""
    kernel = _expander("family").Kernel("kernel", "kernel.cu", target)
    signature = _expander("signature").Signature("kernel", target, "cu", {})
    line = _expander("render").Line
    lines = [line(text, "kernel.cu", number) for number, text in enumerate(source.split("\n"), 1)]
    try:
        found = _expander("cuda").CudaSource(kernel, signature, {}, lines, [_TEMPLATES]).headers
    except _expander("errors").InputError as error:
        raise CompileError(error.report()) from None
    return {name: header.text for name, header in found.items()}


def _build(folder: Path, language: str, target: str, format: Format) -> bool:
    """Makes kernel.<format> in the folder. Tells whether the cache had the cubin."""
    if format == "ptx" and language != "cu":
        if language == "sass":
            raise ValueError("format is 'ptx', but the source is SASS, which cannot become PTX")
        return False
    name = f"kernel.{language}"
    files = {f"sources/{name}": (folder / name).read_text()}
    images = [] if format == "ptx" else [target]
    if format == "fatbin" and language != "sass":
        images.append(target.replace("sm_", "compute_"))
    kernel = {"name": "kernel", "source": name, "variant": "kernel", "images": images}
    if language == "cu":
        headers = _headers(files[f"sources/{name}"], target)
        files |= {f"sources/include/{header}": text for header, text in headers.items()}
        kernel |= {"flags": [f"-arch={target}"], "headers": [*headers]}
    files["catalog.json"] = json.dumps({"name": "kernel", "variants": [], "kernels": [kernel]})

    with tempfile.TemporaryDirectory(prefix="warpwright-") as scratch:
        for path, text in files.items():
            Path(scratch, "expanded", path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, "expanded", path).write_text(text)
        last_stage = "fatbin" if format == "fatbin" else "compile"
        words = ["generate", "expanded", "-o", "made", "--stop-after", last_stage, "--json"]
        summary = json.loads(_command.run(words, CompileError, FileNotFoundError, Path(scratch)))
        for made, kept in [
            ("cubins/kernel.ptx", "kernel.ptx"),
            (f"cubins/kernel.{target}.cubin", "kernel.cubin"),
            ("fatbins/kernel.fatbin", "kernel.fatbin"),
        ]:
            if (file := Path(scratch, "made", made)).exists():
                shutil.copyfile(file, folder / kept)
    return bool(summary["cached_cubins"])
