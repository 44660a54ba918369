"""Multiplies out a [[variants]] table, checking each value against its field's type."""

import dataclasses
import itertools
import json
import math
import types
import typing
from collections.abc import Iterator, Mapping

from .errors import suggest
from .spec import Table

Fields = dict[str, object]

_NAMES = {int: "an integer", bool: "true or false", str: "a string", float: "a number"}


class _Mismatch(Exception):
    pass


def count_combinations(group: Table, family: type) -> int:
    return sum(math.prod(map(len, choices.values())) for choices in _rows(group, family))


def combinations(group: Table, family: type) -> Iterator[Fields]:
    """Lists multiply; the entries of `each` are alternatives, whose values go together."""
    for choices in _rows(group, family):
        for values in itertools.product(*choices.values()):
            yield dict(zip(choices, values, strict=True))


def _rows(group: Table, family: type) -> Iterator[dict[str, list[object]]]:
    shared = {key: value for key, value in group.values.items() if key not in ("family", "each")}
    rows = group.values.get("each", [{}])
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise group.error("each", "'each' must be a list of tables, such as [{stages = 3}]")
    return (_choices(group, family, shared | row) for row in rows)


def describe(fields: Fields) -> str:
    return ", ".join(f"{key} = {_as_toml(value)}" for key, value in fields.items())


def _choices(group: Table, family: type, values: Mapping[str, object]) -> dict[str, list[object]]:
    hints = typing.get_type_hints(family)
    fields = {field.name: field for field in dataclasses.fields(family) if field.init}
    name = group.values["family"]
    for key in values:
        if key not in fields:
            raise group.error(key, f"{name} has no field '{key}'", suggest(key, fields, "fields"))
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise group.error("", f"{name} needs '{key}': {_expected(hints[key])}")
    return {key: _alternatives(group, key, value, hints[key]) for key, value in values.items()}


def _alternatives(group: Table, key: str, value: object, hint: object) -> list[object]:
    def convert(item: object) -> object:
        try:
            return _convert(item, hint)
        except _Mismatch:
            message = f"'{key}' is {_as_toml(item)}, but must be {_expected(hint)}"
            raise group.error(key, message) from None

    if value == []:
        raise group.error(key, f"'{key}' lists no values")
    if not isinstance(value, list):
        return [convert(value)]
    if _takes_list(hint) and not isinstance(value[0], list):
        return [convert(value)]
    return [convert(item) for item in value]


def _is_union(hint: object) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType)


def _takes_list(hint: object) -> bool:
    options = typing.get_args(hint) if _is_union(hint) else (hint,)
    return any(typing.get_origin(option) is tuple for option in options)


def _convert(value: object, hint: object) -> object:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        if any(value == part and type(value) is type(part) for part in parts):
            return value
    elif origin is tuple:
        if isinstance(value, list):
            hints = parts[:1] * len(value) if parts[-1] is ... else parts
            if len(hints) == len(value):
                return tuple(map(_convert, value, hints))
    elif _is_union(hint):
        for option in parts:
            try:
                return _convert(value, option)
            except _Mismatch:
                continue
    elif type(value) is hint or (hint is float and type(value) is int):
        return value
    raise _Mismatch


def _expected(hint: object) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return "one of " + ", ".join(map(_as_toml, parts))
    if origin is tuple:
        count = "any number of" if parts[-1] is ... else len(parts)
        return f"a list of {count} values, each {_expected(parts[0])}"
    if _is_union(hint):
        return " or ".join(_expected(part) for part in parts if part is not types.NoneType)
    return next((name for kind, name in _NAMES.items() if hint is kind), str(hint))


def _as_toml(value: object) -> str:
    return json.dumps(value, default=str)
