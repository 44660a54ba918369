"""Calls any operation that a catalog declares."""

import keyword
import operator
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from . import _catalogs, _libraries, _native
from ._layouts import Shape
from ._types import SHORT_NAMES, Stream, dtype_name

_DERIVED, _EXTENT, _STRIDE, _ALIGNMENT, _TYPE, _MODE = range(6)  # As ww_field_role.
_READ, _WRITE, _UPDATE = range(3)  # As ww_access.

_Form: TypeAlias = tuple[str, Shape, Shape]  # An array's dtype, shape and strides.


class _Field(NamedTuple):
    name: str
    role: int
    is_required: bool
    values: Mapping[str, int]  # Empty if it takes any number.


class _Tensor(NamedTuple):
    """The texts are expressions over the fields. One that is just a name settles that field."""

    name: str
    access: int
    type: str
    extents: Sequence[str]
    strides: Sequence[str]
    flag: str | None  # The field that says whether it is given, if it is optional.


class _Scalar(NamedTuple):
    name: str
    is_real: bool
    default: float | None


class _Output(NamedTuple):
    name: str
    dtype: str
    dense_shape: Shape
    permutation: Shape | None  # From the dense array to the result, if they differ.


def operation(name: str, library: str | os.PathLike[str] | None = None) -> "Operation":
    """An operation of a generated library, by default of the one that comes with the package.

    `library` is the folder that `warpwright generate` wrote, its .wwcat file, or lib<name>.so.
    """
    return Operation(name, library)


class Operation:
    """What operation() gives. Its repr() lists the keywords that a call takes."""

    def __init__(self, name: str, library: str | os.PathLike[str] | None = None) -> None:
        self.name = name
        self._catalog = None if library is None else _catalogs.load(library)
        fields, tensors, scalars = _native.describe(self._handle(), name)
        settable = (_Field(*each) for each in fields if each[1] not in (_DERIVED, _ALIGNMENT))
        self._fields = {field.name: field for field in settable}
        self._tensors = {each[0]: _Tensor(*each) for each in tensors}
        self._scalars = {each[0]: _Scalar(*each) for each in scalars}
        self._solved = lru_cache(maxsize=4096)(self._solve)

    def __repr__(self) -> str:
        tensors = [f"{each.name}[{', '.join(each.extents)}]" for each in self._tensors.values()]
        flags = {each.flag for each in self._tensors.values()}
        fields = [n for n, each in self._fields.items() if each.role != _STRIDE and n not in flags]
        return f"{self.name}({', '.join([*tensors, *self._scalars])}; {', '.join(fields)})"

    def __call__(self, *, stream: Stream = None, **arguments: Any) -> Any:
        """Takes tensors and scalars by name, and any field that the arrays do not settle.

        An output that is not given is allocated, and an optional one if it is given as True.
        Returns the one output, or a tuple of them in their declared order.
        """
        call = _native.Call(stream, self._handle())
        views, settings = {}, []
        for name, value in arguments.items():
            if value is None or name in self._scalars:
                continue
            tensor = self._tensors.get(name)
            if tensor is None or isinstance(value, bool):
                settings.append(self._setting(name, value))
            else:
                views[name] = (call.input if tensor.access == _READ else call.output)(name, value)
        scalars = tuple(
            self._number(each, arguments.get(each.name)) for each in self._scalars.values()
        )
        forms = tuple(
            (name, (each.dtype, each.shape, each.strides)) for name, each in views.items()
        )
        problem, outputs = self._solved(forms, tuple(settings))

        allocated = {}
        for name, dtype, dense_shape, _ in outputs:
            if name not in views:
                allocated[name] = call.allocate(dense_shape, dtype)
                views[name] = call.output(name, allocated[name])
        problem.run(call, views, scalars)
        results = [
            _libraries.delivered(call, allocated[name], permutation)
            if name in allocated
            else arguments[name]
            for name, _, _, permutation in outputs
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def _problem(self, settings: Mapping[str, Any]) -> _native.Problem:
        """For a typed front, which knows the fields without solving for them."""
        fields = dict(self._setting(name, value) for name, value in settings.items())
        return _native.Problem(self._handle(), self.name, fields)

    def _handle(self) -> object:
        return None if self._catalog is None else self._catalog.handle

    def _setting(self, name: str, value: Any) -> tuple[str, int]:
        if tensor := self._tensors.get(name):
            if tensor.flag is None or tensor.access != _WRITE:
                raise TypeError(f"{name} is {value}, but it must be an array")
            return tensor.flag, int(value)
        if name not in self._fields and keyword.iskeyword(name.removesuffix("_")):
            name = name.removesuffix("_")
        if name not in self._fields:
            raise TypeError(f"there is no '{name}' in {self!r}")
        field = self._fields[name]
        if field.role == _TYPE:
            value = SHORT_NAMES.get(dtype_name(value), dtype_name(value))
        if isinstance(value, str) and field.values:
            if value not in field.values:
                raise ValueError(
                    f"{name} is {value!r}, but must be one of {', '.join(field.values)}"
                )
            return name, field.values[value]
        return name, _integer(name, value)

    def _number(self, scalar: _Scalar, given: Any) -> float:
        value = scalar.default if given is None else given
        if value is None:
            raise TypeError(f"{self.name} needs the scalar {scalar.name}")
        if not _libraries.is_number(value):
            raise TypeError(f"{scalar.name} is a {type(value).__name__}, but it must be a number")
        return float(value) if scalar.is_real else _integer(scalar.name, value)

    def _solve(
        self, forms: tuple[tuple[str, _Form], ...], settings: tuple[tuple[str, int], ...]
    ) -> tuple[_native.Problem, list[_Output]]:
        solver = _Solver(self._fields, dict(forms), dict(settings))
        for tensor in self._tensors.values():
            solver.read(tensor)
        for name, field in self._fields.items():
            if field.is_required and name not in solver.values:
                raise TypeError(f"neither an array nor a keyword gives {name} in {self!r}")
        problem = _native.Problem(self._handle(), self.name, solver.values)

        wanted, outputs = problem.tensors, []
        for name, tensor in self._tensors.items():
            if name in solver.arrays:
                if name not in wanted:
                    raise TypeError(f"{name} is given, but {self.name} has no use for it here")
                solver.check(tensor, wanted[name])
            elif name in wanted and tensor.access != _WRITE:
                raise TypeError(f"the array {name} is missing from {self!r}")
            if name in wanted and tensor.access != _READ:
                given = name in solver.arrays
                outputs.append(
                    _Output(name, "", (), None) if given else _dense(name, *wanted[name])
                )
        return problem, outputs


class _Solver:
    """Reads the fields off the arrays, and remembers which gave each for the errors."""

    def __init__(
        self, fields: Mapping[str, _Field], arrays: Mapping[str, _Form], settings: Mapping[str, int]
    ) -> None:
        self.arrays, self.values = arrays, dict(settings)
        self._fields = fields
        self._sources: dict[str, str] = {}

    def read(self, tensor: _Tensor) -> None:
        name = tensor.name
        if name not in self.arrays:
            return
        dtype, shape, strides = self.arrays[name]
        if len(shape) != len(tensor.extents):
            raise ValueError(f"{self._shown(name, _EXTENT)}, but its axes are {_axes(tensor)}")
        if tensor.flag is not None:
            self.values[tensor.flag] = 1
        if field := self._fields.get(tensor.type):
            if SHORT_NAMES.get(dtype, dtype) not in field.values:
                raise TypeError(f"{self._shown(name, _TYPE)}, but takes {', '.join(field.values)}")
            self._settle(tensor.type, field.values[SHORT_NAMES.get(dtype, dtype)], name, _TYPE)
        for axis, extent in enumerate(shape):
            self._settle(tensor.extents[axis], extent, name, _EXTENT)
            field = self._fields.get(tensor.strides[axis])
            if field and field.role == _STRIDE and extent > 1 and 0 not in shape:
                self._settle(field.name, strides[axis], name, _STRIDE)

    def check(self, tensor: _Tensor, wanted: _Form) -> None:
        """For what is a formula, and so has settled no field."""
        name = tensor.name
        dtype, shape, strides = self.arrays[name]
        if dtype != wanted[0]:
            raise TypeError(f"{self._shown(name, _TYPE)}, but it must have {wanted[0]}")
        if shape != wanted[1]:
            fields = re.findall(r"\w+", " ".join(tensor.extents))
            sources = {self._sources.get(field, name) for field in fields} - {name}
            others = [
                each for each in self.arrays if each != name and each in (sources or self.arrays)
            ]
            raise ValueError(
                f"{self._shown(name, _EXTENT)}, but it must have {_axes(tensor)} = {wanted[1]}"
                + "".join(f"; {self._shown(each, _EXTENT)}" for each in others)
            )
        for axis, (extent, given, needed) in enumerate(zip(shape, strides, wanted[2], strict=True)):
            if 0 not in shape and extent > 1 and given != needed:
                shown = self._shown(name, _STRIDE)
                raise ValueError(f"{shown}, but it must have {needed} along axis {axis}")

    def _settle(self, text: str, value: int, array: str, role: int) -> None:
        if text not in self._fields:
            return
        if text not in self.values:
            self.values[text], self._sources[text] = value, array
        elif self.values[text] != value:
            source = self._sources.get(text)
            other = self._shown(source, role) if source else f"the keyword {text} is given"
            error = TypeError if role == _TYPE else ValueError
            raise error(f"{self._shown(array, role)} and {other}, but they must agree on {text}")

    def _shown(self, array: str, role: int) -> str:
        dtype, shape, strides = self.arrays[array]
        if role == _TYPE:
            return f"{array} has the type {dtype}"
        if role == _STRIDE:
            return f"{array} has the strides {strides} for the shape {shape}"
        return f"{array} has the shape {shape}"


def _axes(tensor: _Tensor) -> str:
    return f"[{', '.join(tensor.extents)}]"


def _integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}, but it must be an integer")
    if not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(f"{name} is {value}, which does not fit in int64")
    return operator.index(value)


def _dense(name: str, dtype: str, shape: Shape, strides: Shape) -> _Output:
    order = list(range(len(shape)))
    long = [axis for axis in order if shape[axis] > 1]
    for place, axis in zip(long, sorted(long, key=lambda axis: -strides[axis]), strict=True):
        order[place] = axis
    covered = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != covered and 0 not in shape:
            raise ValueError(
                f"{name} must have the strides {strides} for the shape {shape}, "
                "which are not dense, so it must be given"
            )
        covered *= shape[axis]
    permutation = None if order == sorted(order) else tuple(map(order.index, sorted(order)))
    return _Output(name, dtype, tuple(shape[axis] for axis in order), permutation)
