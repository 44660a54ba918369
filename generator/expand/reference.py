"""Makes an operation's reference.cu into a variant, which the runtime runs like any other."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from .arguments import Argument, f32, i64, ptr
from .constants import ELEMENT_TYPES
from .cuda import without_comments
from .errors import InputError
from .expression import Expr, Knob, Workspace, ceil_div, maximum, minimum, select
from .family import Kernel, Step, Variant
from .members import Field, Tensor
from .operation import Declaration, names_in

_THREADS = 128
_MOST_BLOCKS = 1 << 20
_EXPECTED_BYTES = 16  # A value and a tolerance, both float64.
_STRAY_READ_BYTES = 256  # StrayRead of the template, which follows the expected values.
# One in so many warps does its work. `bench` and `tune` raise it for large problems.
_SAMPLES = [4**power for power in range(7)]


def reference_variant(declaration: Declaration, folders: Sequence[Path]) -> Variant:
    name, file = f"{declaration.name}_reference", f"{declaration.name}/reference.cu"
    forms = _forms_of_outputs(declaration, file, folders)
    inputs = [tensor for tensor in declaration.tensors if tensor.access != "write"]
    counts = [_count(tensor) for tensor in declaration.outputs]
    total = reduce(Expr.__add__, counts)
    made = [tensor for tensor in inputs if tensor.fill and tensor.fill.kind == "made"]
    # With a sample of 0, the kernel computes no output, and writes the inputs that it makes.
    sample = Knob("sample", [0, *_SAMPLES] if made else _SAMPLES)
    size, threads = total * _EXPECTED_BYTES + _STRAY_READ_BYTES, maximum(*counts)
    if made:
        size, threads = (
            select(sample, size, 0),
            select(sample, threads, maximum(*map(_count, made))),
        )
    expected = Workspace("expected", size)
    context = {
        "file": file,
        "operation": declaration,
        "inputs": inputs,
        "made": made,
        "forms": forms,
        "types": {each: ELEMENT_TYPES[each] for each in _types_of(inputs, declaration.fields)},
        "enumerations": _enumerations(declaration.fields),
    }
    step = Step(
        kernel=Kernel(name, "generated/reference.cu.j2", "sm_80", context),
        grid=[minimum(ceil_div(threads, _THREADS), _MOST_BLOCKS)],
        block=[_THREADS],
        arguments={
            "expected": ptr(expected),
            "sample": i64(sample),
            **_arguments(declaration, inputs),
        },
    )
    return Variant(name=name, operation=declaration.name, steps=[step])


def _count(tensor: Tensor) -> Expr:
    return select(tensor.is_used, tensor.elements, 0)


def _arguments(declaration: Declaration, inputs: Sequence[Tensor]) -> dict[str, Argument]:
    arguments = {f"field_{field}": i64(field) for field in declaration.fields}
    for scalar in declaration.scalars:
        arguments[f"scalar_{scalar}"] = f32(scalar) if scalar.type == "f32" else i64(scalar)
    for tensor in inputs:
        arguments |= {f"data_{tensor}": ptr(tensor), f"type_{tensor}": i64(tensor.type)}
        arguments |= {f"stride_{n}_{tensor}": i64(each) for n, each in enumerate(tensor.strides)}
        extents = [select(tensor.is_used, tensor.extents[0], 0), *tensor.extents[1:]]
        arguments |= {f"bound_{n}_{tensor}": i64(each) for n, each in enumerate(extents)}
    for tensor in declaration.outputs:
        arguments[f"count_{tensor}"] = i64(_count(tensor))
        arguments |= {f"extent_{n}_{tensor}": i64(each) for n, each in enumerate(tensor.extents)}
    return arguments


def _types_of(tensors: Sequence[Tensor], fields: Sequence[Field]) -> list[str]:
    """All that the tensors may have, and perhaps more. Each costs the compiler time."""
    formulas = [*(tensor.type for tensor in tensors), *(v for f in fields for v in f.formulas)]
    names = {*names_in(" ".join(map(str, formulas))), *(v for f in fields for v in f.values)}
    return [name for name in ELEMENT_TYPES if name in names]


def _enumerations(fields: Sequence[Field]) -> dict[str, dict[str, int]]:
    """For the field `bias_axis`, the C++ scope BiasAxis and the numbers of its names."""
    return {
        field.name.title().replace("_", ""): {
            str(name): ELEMENT_TYPES[str(name)].code if field.role == "type" else number
            for number, name in enumerate(field.values)
        }
        for field in fields
        if field.values and isinstance(field.values[0], str)
    }


def _forms_of_outputs(
    declaration: Declaration, file: str, folders: Sequence[Path]
) -> dict[str, str]:
    """Whether each output's function gives an "element", a "row" or the "whole". It checks them
    too, since the compiler would blame a mistake on the generated kernel that calls them."""
    forms = {}
    path = next((folder / file for folder in folders if (folder / file).is_file()), None)
    text = without_comments(path.read_text(errors="replace")) if path else ""
    for tensor in declaration.outputs:
        rank = len(tensor.extents)
        indices = "".join(f", Index i{axis}" for axis in range(rank))
        hint = f"it needs: __device__ Expected {tensor}(const Problem& p{indices})"
        function = re.search(rf"\b(Expected|void)\s+{tensor}\s*\(([^)]*)\)", text)
        if not function:
            cause = f"no function gives the output '{tensor}'" if path else "there is no such file"
            raise InputError(f"{file}:1" if path else file, cause, hint)
        is_whole = re.search(r"\bWhole\b", function[2])
        if not is_whole and (taken := function[2].count(",")) != rank:
            line = text.count("\n", 0, function.start()) + 1
            cause = f"'{tensor}' has {rank} extents, but its function takes {taken} indices"
            raise InputError(f"{file}:{line}", cause, hint)
        forms[tensor.name] = "whole" if is_whole else "row" if function[1] == "void" else "element"
    return forms
