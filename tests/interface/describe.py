"""The public interface, a fact a line. `python -m tests.interface.describe BUILD` prints it."""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "lib/include"
HEADER = "".join(
    f"#include <warpwright/{name}.h>\n"
    for name in ("attention", "linear", "operation", "quantized", "tensor", "tuning")
)


def output_of(*command, stdin=None):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def symbols(build):
    for library in ("warpwright", "warpwright_core"):
        listing = output_of("nm", "-D", "--defined-only", "-j", build / f"lib/lib{library}.so")
        yield from (f"symbol lib{library} {name}" for name in listing.split())


def c_declarations(_):
    """Prototypes as the compiler sees them, and each field's type and offset."""
    text = output_of("cc", "-E", "-P", f"-I{INCLUDE}", "-", stdin=HEADER)
    facts = [(f"value {name}", name) for name in re.findall(r"\b(WW_\w+) =", text)]
    for struct, body in re.findall(r"typedef struct (ww_\w+) \{(.*?)\}", text, re.DOTALL):
        if not body.split(";")[0].endswith("size_t size"):  # Such a struct cannot grow.
            facts.append((f"size {struct}", f"sizeof({struct})"))
        for declaration in body.split(";")[:-1]:
            first, *others = " ".join(declaration.split()).split(", ")
            kind, first = first.rsplit(" ", 1)
            for field in (first, *others):
                offset = f"offsetof({struct}, {field.split('[')[0].lstrip('*')})"
                facts.append((f"field {struct} {kind} {field} at", offset))
    prints = "".join(f'printf("{fact} %d\\n", (int){value});' for fact, value in facts)
    with tempfile.TemporaryDirectory() as folder:
        program, prototypes = Path(folder, "program"), Path(folder, "prototypes")
        source = f"{HEADER}#include <stdio.h>\nint main(void) {{ {prints} }}"
        flags = ("-aux-info", prototypes, f"-I{INCLUDE}", "-o", program)
        output_of("cc", *flags, "-xc", "-", stdin=source)
        yield from output_of(program).splitlines()
        for prototype in re.findall(r"warpwright/.*?\*/ \w+ (.*?);", prototypes.read_text()):
            yield f"function {prototype}"


def flags(build):
    command = build / "bin/warpwright"
    for verb in re.findall(r"^  (\w+(?: \w+)?) ", output_of(command, "--help"), re.MULTILINE):
        options = re.findall(r"^  (-.*?)(?:  |$)", output_of(command, "help", *verb.split()), re.M)
        for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(options)):
            yield f"command {verb} {flag}"


def cmake_arguments(_):
    for file in ROOT.glob("build_tools/cmake/warpwright_add_*.cmake"):
        calls = re.findall(r"cmake_parse_arguments\(PARSE_ARGV \d arg(.*)", file.read_text())
        yield from (f"cmake {file.stem} {name}" for name in re.findall(r"[A-Z_]+", " ".join(calls)))


def spec_fields(_):
    from generator.expand.loader import Loader

    loader = Loader([])
    for family in loader.families:
        for field in dataclasses.fields(loader.family(family)):
            if field.init:
                yield f"spec {family} {field.name}"


def python_names(build):
    sys.path.insert(0, str(build / "python"))
    for name in ("warpwright", "warpwright.nervana", "generator.expand"):
        module = importlib.import_module(name)
        for member in module.__all__:
            yield from _described(f"python {name}.{member}", getattr(module, member))


def _described(name, value):
    yield name
    if inspect.isclass(value):
        for member, inner in vars(value).items():
            if member in ("__init__", "__call__") or not member.startswith("_"):
                yield from _described(f"{name}.{member}", inner)
    elif inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            position = "" if parameter.kind == parameter.KEYWORD_ONLY else f"{place} "
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            default = re.sub(" at 0x[0-9a-f]+", "", default)
            if parameter.name != "self":
                yield f"{name}({position}{parameter.name}{default})"


def describe(build):
    parts = (symbols, c_declarations, flags, cmake_arguments, spec_fields, python_names)
    return sorted({fact for part in parts for fact in part(build)})


if __name__ == "__main__":
    print(*describe(Path(sys.argv[1]).resolve()), sep="\n")
