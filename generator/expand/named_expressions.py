"""A spec's [[expressions]]: the kernels of each, and what packing needs to write its C function."""

import itertools
import math
from dataclasses import dataclass, field

from . import fusion, limits
from .errors import suggest
from .operation import Json
from .spec import Table, is_c_name

_KEYS = ("name", "expression", "operands")
_SCALARS = ("float", "int")
_RESERVED = ("catalog", "wwcat")  # A library exports these names itself.


@dataclass
class NamedExpression:
    name: str
    entry: Json
    sources: dict[str, str] = field(default_factory=dict)  # PTX, by the kernel's name.


def expression_name(table: Table) -> str:
    name = table.values.get("name")
    if not isinstance(name, str) or not is_c_name(name) or name in _RESERVED:
        raise table.error("name", f"an expression needs a name for its C function, not {name!r}")
    return name


def compile_expression(table: Table) -> NamedExpression:
    for key in table.values:
        if key not in _KEYS:
            hint = suggest(key, _KEYS, "keys")
            raise table.error(key, f"'{key}' is not a key of an expression", hint)
    name, text = expression_name(table), table.values.get("expression")
    if not isinstance(text, str):
        raise table.error(
            "expression", f"'{name}' needs its text", 'as in expression = "y = 2 * x"'
        )
    typings = _typings(table)
    choices: list[Json] = []
    parameters = [{"name": name, "kind": kind} for name, kind in _parameters(typings[0])]
    compiled = NamedExpression(name, {"name": name, "operands": parameters, "choices": choices})
    for number, typing in enumerate(typings):
        operands = " ".join(f"{operand}:{type}" for operand, type in typing.items())
        try:
            kernels = []
            for index, form in enumerate(fusion.ask("forms", text, operands).splitlines()):
                kernel = f"expression_{name}_{number}_{index}"
                compiled.sources[kernel] = fusion.ask("ptx", text, operands, form, kernel)
                kernels.append({"kernel": kernel, "form": form})
            choices.append({"signature": fusion.ask("signature", text, operands), "forms": kernels})
        except fusion.ExpressionError as error:
            raise table.error("expression", str(error), f"in '{name}', for {operands}") from error
    return compiled


def _parameters(typing: dict[str, str]) -> list[tuple[str, str]]:
    return [(name, type if type in _SCALARS else "tensor") for name, type in typing.items()]


def _typings(table: Table) -> list[dict[str, str]]:
    """Each table of `operands` is an alternative, and the lists within one multiply."""
    given = table.values.get("operands")
    typings: list[dict[str, str]] = []
    for alternative in given if isinstance(given, list) and given else [given]:
        if not isinstance(alternative, dict) or not alternative:
            example = 'as in operands = { x = "f16", scale = "float", y = "f16" }'
            raise table.error("operands", "'operands' must give each name a type", example)
        lists = [types if isinstance(types, list) else [types] for types in alternative.values()]
        for name, types in zip(alternative, lists, strict=True):
            if not types or not all(
                isinstance(word, str) and is_c_name(word) for word in (name, *types)
            ):
                raise table.error("operands", f"{name!r} = {types!r} is not a name and its types")
        if len(typings) + math.prod(map(len, lists)) > limits.EXPRESSION_CHOICES:
            message = (
                f"the types multiply to over the limit of {limits.EXPRESSION_CHOICES:,} choices"
            )
            raise table.error("operands", message, "list the useful ones as alternative tables")
        typings += [
            dict(zip(alternative, types, strict=True)) for types in itertools.product(*lists)
        ]
    if any(_parameters(typing) != _parameters(typings[0]) for typing in typings):
        raise table.error(
            "operands",
            "the alternatives of 'operands' share one C function",
            "give them the same names in the same order, and the same scalars",
        )
    return typings
