"""The expand stage as a program. `warpwright generate` runs it and reads its JSON summary."""

import argparse
import gc
import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from . import fusion
from .epilogue import with_epilogues
from .errors import InputError, suggest
from .library import Library
from .loader import Listed, Loader
from .named_expressions import compile_expression, expression_name
from .render import TEMPLATES, Renderer
from .spec import Spec, is_c_name, read_spec
from .targets import Architectures

BAD_INPUT = 2


def main() -> int:
    parser = argparse.ArgumentParser(description="Write a spec's kernel sources and catalog.json.")
    parser.add_argument("spec", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--name")
    parser.add_argument("--arch", action="append", default=[])
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--families", action="append", default=[], type=Path)
    options = parser.parse_args()
    gc.set_threshold(100_000)  # Millions of objects stay alive, and few are garbage in cycles.
    try:
        spec = read_spec(options.spec)
        _apply_options(spec, options)
        print(json.dumps(expand(spec, options.only, options.output)))
    except InputError as error:
        print(error.report(), file=sys.stderr)
        return BAD_INPUT
    return 0


def expand(spec: Spec, patterns: list[str], output: Path) -> dict[str, list[str]]:
    loader = Loader(spec.family_folders)
    renderer = Renderer([*loader.folders, TEMPLATES])
    library = Library(spec.name, spec.architectures, renderer)
    names = [expression_name(table) for table in spec.expressions]
    groups = with_epilogues(spec.groups, spec.epilogues)
    for listed in _matching(loader.variants(groups), patterns, names):
        library.add(listed)
    library.add_references()
    for name, table in zip(names, spec.expressions, strict=True):
        if names.count(name) > 1:
            raise table.error("name", f"two expressions are named '{name}'")
        if not patterns or any(fnmatchcase(name, pattern) for pattern in patterns):
            library.add_expression(compile_expression(table))
    if not library.variants and not library.expressions:
        raise InputError(
            str(spec.files[0]),
            "none of the variants runs on the chosen architectures",
            "add an architecture such as sm_90a, or a portable family",
        )
    try:
        library.write(output)
    except OSError as error:
        raise InputError("", f"cannot write to '{output}': {error.strerror}") from error
    inputs = [*spec.files, *loader.python_files(), *renderer.templates.files_read]
    inputs += [header.file for header in library.headers.values()]
    inputs += TEMPLATES.glob("generated/*")
    inputs += fusion.files_used()
    return {
        "inputs": sorted({str(path.resolve()) for path in inputs}),
        "tuning": [str(path) for path in spec.tuning],
        "dropped": loader.dropped,
    }


def _apply_options(spec: Spec, options: argparse.Namespace) -> None:
    if options.name is not None:
        if not is_c_name(options.name):
            raise InputError("", f"the name '{options.name}' is not a C identifier")
        spec.name = options.name
    if options.arch:
        try:
            spec.architectures = Architectures.parse(",".join(options.arch).split(","))
        except ValueError as error:
            raise InputError("", f"--arch: {error}") from error
    for folder in options.families:
        if not folder.is_dir():
            raise InputError("", f"--families: '{folder}' is not a folder")
    spec.family_folders[:0] = [folder.resolve() for folder in options.families]


def _matching(variants: list[Listed], patterns: list[str], expressions: list[str]) -> list[Listed]:
    def matches(listed: Listed, pattern: str) -> bool:
        return listed.family == pattern or fnmatchcase(listed.variant.name, pattern)

    for pattern in patterns:
        is_expression = any(fnmatchcase(name, pattern) for name in expressions)
        if not is_expression and not any(matches(listed, pattern) for listed in variants):
            names = (listed.variant.name for listed in variants)
            message = f"--only: no variant or family matches '{pattern}'"
            raise InputError("", message, suggest(pattern, names, "variants"))
    return [v for v in variants if not patterns or any(matches(v, p) for p in patterns)]
