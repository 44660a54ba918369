"""The class that an operation.py derives from, and what it leaves for catalog.json."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from . import device
from .constants import ELEMENT_TYPES
from .errors import suggest
from .expression import Expr, Value, expression, to_json
from .extension import Extension
from .members import UNNAMED, Field, Member, Scalar, Tensor

Json = dict[str, object]

_VARIABLE = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")
_SHOWN_VALUE = re.compile(r"\{([^{}]*)\}")
# Members become names in expressions, in reference.cu and in Python's calls.
_RESERVED = {
    *(name for name, value in vars(device).items() if isinstance(value, Expr)),
    *ELEMENT_TYPES,
    *("null", "workspace", "stream", "handle", "options", "auto", "case", "char", "class", "const"),
    *("default", "delete", "do", "double", "enum", "float", "int", "long", "new", "operator"),
    *("register", "short", "signed", "static", "struct", "switch", "template", "this", "union"),
    *("unsigned", "void"),
}


def names_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


class Declaration:
    """Checks each member as it is assigned, so that a mistake is reported at its own line."""

    def __init__(self) -> None:
        self.name = ""  # Its folder's.
        self.fields: list[Field] = []
        self.scalars: list[Scalar] = []
        self.tensors: list[Tensor] = []
        self.extensions: list[Extension] = []
        self._rules: list[Json] = []
        self._work: Value = 0
        self._numbers: dict[str, int] = {}  # Of the modes' names.

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.access != "read"]

    @property
    def entry(self) -> Json:
        return {
            "name": self.name,
            "fields": [_field_entry(field) for field in self.fields],
            "scalars": [_scalar_entry(scalar) for scalar in self.scalars],
            "tensors": [_tensor_entry(tensor) for tensor in self.tensors],
            "rules": self._rules,
            "work": to_json(self._work),
        }

    def assign(self, name: str, value: Any) -> None:
        if name == "rules":
            self._rules = [self._rule(rule) for rule in value]
        elif name == "work":
            self._check_formulas(value)
            self._work = value
        elif isinstance(value, Extension):
            self._check_formulas(value.is_used)
            self.extensions.append(value)
        elif isinstance(value, Member) and value.name == UNNAMED:
            value.text = name.removesuffix("_")  # `pass_` declares `pass`.
            self._add(value)
        elif isinstance(value, tuple) and any(str(item) == UNNAMED for item in value):
            raise ValueError(f"give each of these {len(value)} a name, as in 'm, n = extents(2)'")

    def _add(self, member: Member) -> None:
        self._check_is_free(member.name)
        if isinstance(member, Field):
            if member.role == "mode":
                self._number_values(member)
            self._check_formulas(*member.formulas)
            self.fields.append(member)
        elif isinstance(member, Tensor):
            self._check_formulas(*member.extents, member.type)
            for field in member.make_fields():
                self._add(field)
            bound = member.fill.bound if member.fill else None
            self._check_formulas(*member.strides, member.is_used, 0 if bound is None else bound)
            if any(member.type is field and field.role != "type" for field in self.fields):
                raise ValueError(f"'{member.type}' is not an element_type(), so cannot be a type")
            self.tensors.append(member)
        elif isinstance(member, Scalar):
            self.scalars.append(member)

    def _check_is_free(self, name: str) -> None:
        if name in _RESERVED or not name.isascii():
            raise ValueError(f"the name '{name}' is reserved, or is not one that C takes")
        if name in (*self._numbers, *map(str, (*self.fields, *self.scalars, *self.tensors))):
            raise ValueError(f"the operation already has something called '{name}'")

    def _number_values(self, field: Field) -> None:
        for number, name in enumerate(field.values):
            if isinstance(name, int):
                continue
            if name not in self._numbers:
                self._check_is_free(name)
            if self._numbers.setdefault(name, number) != number:
                raise ValueError(
                    f"'{name}' is value {number} of {field}, but value {self._numbers[name]} of an "
                    "earlier mode; give it one position in both, or two names"
                )

    def _check_formulas(self, *formulas: Value) -> None:
        known = [*map(str, self.fields), *self._numbers, *ELEMENT_TYPES]
        for formula in formulas:
            for name in names_in(expression(formula).text):
                if name == UNNAMED:
                    raise ValueError("assign a field to a name of its own before you use it")
                if name in map(str, (*self.scalars, *self.tensors)):
                    raise ValueError(f"'{name}' is known only when a plan runs, so is not a field")
                if name not in known:
                    hint = suggest(name, known, "names")
                    raise ValueError(f"'{name}' is not an earlier field, or a value of one; {hint}")

    def _rule(self, rule: object) -> Json:
        if not (isinstance(rule, tuple) and len(rule) == 2 and isinstance(rule[1], str)):
            raise ValueError(f"a rule is a pair of a test and a message, not {rule!r}")
        test, message = rule
        values = _SHOWN_VALUE.findall(message)
        self._check_formulas(test, *map(Expr, values))
        return {"test": to_json(test), "message": _SHOWN_VALUE.sub("{}", message), "values": values}


class _Body(dict[str, object]):
    def __init__(self) -> None:
        self.declaration = Declaration()
        super().__init__(__declaration__=self.declaration)

    def __setitem__(self, name: str, value: object) -> None:
        self.declaration.assign(name, value)
        super().__setitem__(name, value)


class _Declaring(type):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **keywords: Any) -> _Body:
        return _Body()


class Operation(metaclass=_Declaring):
    """The base of the one class in an operation.py. The operation is named after its folder."""

    __declaration__: ClassVar[Declaration]
    # Each test that a problem must pass, with its message. "{heads}" in one shows that value.
    rules: ClassVar[Sequence[tuple[Value, str]]]
    # Its arithmetic operations, for rates and floors. Leave it out if only memory counts.
    work: ClassVar[Value]

    def __init_subclass__(cls) -> None:
        if not cls.__declaration__.outputs:
            raise ValueError(f"{cls.__name__} has no output: declare one with writes()")


def _field_entry(field: Field) -> Json:
    details = {k: to_json(v) if isinstance(v, Expr) else v for k, v in field.details.items()}
    values = {"values": list(field.values)} if field.values else {}
    return {"name": field.name, "role": field.role, **values, **details}


def _scalar_entry(scalar: Scalar) -> Json:
    default = {} if scalar.default is None else {"default": scalar.default}
    return {"name": scalar.name, "type": scalar.type, **default, "trials": list(scalar.trials)}


def _tensor_entry(tensor: Tensor) -> Json:
    return {
        "name": tensor.name,
        "access": tensor.access,
        "type": to_json(tensor.type),
        "extents": list(map(to_json, tensor.extents)),
        "strides": list(map(to_json, tensor.strides)),
        "alignment": tensor.alignment.name,
        "when": to_json(tensor.is_used),
        **dict(_optional_keys(tensor)),
    }


def _optional_keys(tensor: Tensor) -> Iterator[tuple[str, object]]:
    if tensor.flag is not None:
        yield "optional", tensor.flag.name
    if tensor.may_be:
        yield "may_be", [other.name for other in tensor.may_be]
    if fill := tensor.fill:
        bound = {} if fill.bound is None else {"bound": to_json(fill.bound)}
        yield "fill", {"kind": fill.kind, **bound}
