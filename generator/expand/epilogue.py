"""A spec's [[epilogues]]: expressions that a product's kernels apply to each result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from . import gemm
from .errors import suggest
from .fusion import ExpressionError, inline_ptx
from .spec import Table, is_c_name

RESULT = "x"
_KEYS = ("name", "expression", "operands", "approximate")
_OPERAND_VALUES = {
    "shape": ("matrix", "per_row", "per_column", "scalar"),
    "type": ("f32", "f16", "bf16"),
}


@dataclass(frozen=True)
class EpilogueOperand:
    name: str
    shape: str
    type: str

    @property
    def varies_along_row(self) -> bool:
        return self.shape in ("matrix", "per_column")


@dataclass(frozen=True)
class Epilogue:
    name: str
    expression: str
    operands: tuple[EpilogueOperand, ...]
    approximate: bool

    def __str__(self) -> str:
        return self.name

    @property
    def number(self) -> int:
        """The value of `gemm.epilogue`: 62 bits of the name's FNV-1a hash, made odd."""
        number = 0xCBF29CE484222325
        for byte in self.name.encode():
            number = (number ^ byte) * 0x100000001B3 % 2**64
        return number >> 2 | 1

    def code(self, value: str, operands: Sequence[str]) -> str:
        """PTX that replaces the f32 register `value`, given a register for each operand."""
        names = (RESULT, *(operand.name for operand in self.operands))
        inputs = dict(zip(names, (value, *operands), strict=True))
        return inline_ptx(self.expression, inputs, value, half=self.approximate)


def with_epilogues(groups: Sequence[Table], tables: Sequence[Table]) -> list[Table]:
    """The [[variants]] tables, with an Epilogue wherever they name one."""
    known: dict[str, Epilogue] = {}
    for table in tables:
        epilogue = _read(table)
        if known.setdefault(epilogue.name, epilogue) != epilogue:
            raise table.error("name", f"two different epilogues are named '{epilogue}'")
    return [replace(group, values=_resolved(group, group.values, known)) for group in groups]


def _resolved(
    group: Table, values: Mapping[str, object], known: Mapping[str, Epilogue]
) -> dict[str, object]:
    def find(name: object) -> Epilogue:
        if not isinstance(name, str) or name not in known:
            hint = suggest(str(name), known, "epilogues") if known else "add an [[epilogues]] table"
            raise group.error("epilogue", f"there is no epilogue {name!r}", hint)
        return known[name]

    resolved = dict(values)
    if (names := values.get("epilogue")) is not None:
        resolved["epilogue"] = list(map(find, names if isinstance(names, list) else [names]))
    if isinstance(rows := values.get("each"), list):
        resolved["each"] = [_resolved(group, x, known) if isinstance(x, dict) else x for x in rows]
    return resolved


def _read(table: Table) -> Epilogue:
    for key in table.values:
        if key not in _KEYS:
            raise table.error(key, f"an epilogue has no key '{key}'", suggest(key, _KEYS, "keys"))
    name, expression = table.values.get("name"), table.values.get("expression")
    approximate = table.values.get("approximate", False)
    if not isinstance(name, str) or not is_c_name(name):
        raise table.error("name", "an epilogue needs a 'name' that is a C identifier")
    if not isinstance(expression, str):
        raise table.error("expression", f"the epilogue '{name}' needs an 'expression' of {RESULT}")
    if not isinstance(approximate, bool):
        raise table.error("approximate", "'approximate' must be true or false")
    epilogue = Epilogue(name, expression, _read_operands(table), approximate)
    try:
        epilogue.code("%value", ["%operand"] * len(epilogue.operands))
    except ExpressionError as error:
        raise table.error("expression", f"in the epilogue '{name}': {error}") from error
    return epilogue


def _read_operands(table: Table) -> tuple[EpilogueOperand, ...]:
    rows, most = table.values.get("operands", []), len(gemm.epilogue_operands)
    keys = {"name", *_OPERAND_VALUES}
    if not isinstance(rows, list) or not all(isinstance(x, dict) and set(x) == keys for x in rows):
        example = '[{ name = "gate", shape = "matrix", type = "f16" }]'
        raise table.error("operands", f"'operands' must be a list of tables such as {example}")
    if len(rows) > most:
        raise table.error("operands", f"there are {len(rows)} operands, but the limit is {most}")
    taken = {RESULT}
    for row in rows:
        name = row["name"]
        if not isinstance(name, str) or not is_c_name(name) or name in taken:
            rule = f"an identifier other than {', '.join(sorted(taken))}"
            raise table.error("operands", f"an operand is named {name!r}, but must be {rule}")
        taken.add(name)
        for key, allowed in _OPERAND_VALUES.items():
            if row[key] not in allowed:
                rule = f"must be one of {', '.join(allowed)}"
                raise table.error("operands", f"the {key} of '{name}' is {row[key]!r}, but {rule}")
    return tuple(EpilogueOperand(**row) for row in rows)
