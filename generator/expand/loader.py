"""Finds families in their folders and makes the variants that a spec lists."""

import dataclasses
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import limits
from .combinations import combinations, count_combinations, describe
from .cuda_options import CudaOptions
from .errors import InputError, blame_family, short_name, suggest
from .family import Family, IllegalCombination, Variant
from .moved import BUILT_IN_FAMILIES, PACKAGE
from .operation import Declaration, Operation
from .spec import Table, is_c_name

# The runtime declares these itself.
_BUILT_IN_OPERATIONS = ("gemm", "conv")

Base = TypeVar("Base")


@dataclass(frozen=True)
class Listed:
    """A variant, and where it came from."""

    family: str
    parameters: Family
    variant: Variant
    place: str  # In the spec.
    method: str  # The place of the family's variant().
    cuda: CudaOptions
    declaration: Declaration | None  # Of its operation, unless that is built in.


class Loader:
    def __init__(self, own_folders: Sequence[Path]) -> None:
        self.folders = list(dict.fromkeys([*own_folders, BUILT_IN_FAMILIES]))
        self.dropped: list[str] = []  # Illegal combinations, each with its reason.
        # The folder of each: "gemm/ffma" is the family gemm_ffma. The first that is found wins.
        # A module's name cannot begin with a digit, so "gemm/_8x8" is gemm_8x8.
        self.families: dict[str, str] = {}
        for folder in self.folders:
            for file in (*folder.glob("*/family.py"), *folder.glob("*/*/family.py")):
                path = file.parent.relative_to(folder).as_posix()
                self.families.setdefault(path.replace("/_", "/").replace("/", "_"), path)
        self._operations = {f.parent.name for x in self.folders for f in x.glob("*/operation.py")}
        # One package spans all the folders, so a user's family can import from ..common.
        package = types.ModuleType(PACKAGE)
        package.__path__ = [str(folder) for folder in self.folders]
        sys.modules[PACKAGE] = package

    def variants(self, groups: Sequence[Table]) -> list[Listed]:
        """The variants, in the spec's order. A combination that is listed twice counts once."""
        self._check_count(groups)
        by_name: dict[str, Listed] = {}
        for group in groups:
            for listed in self._variants_of(group):
                first = by_name.setdefault(listed.variant.name, listed)
                if first.parameters != listed.parameters:
                    raise InputError(
                        listed.place,
                        f"two different variants are named {listed.variant.name}",
                        f"one is {first.parameters}, from {first.place}",
                        f"the other is {listed.parameters}",
                        "list only one, or make the family put the difference in the name",
                    )
        return list(by_name.values())

    def python_files(self) -> list[Path]:
        """The code that has been imported, ours and the families'."""
        ours = (f"{PACKAGE}.", f"{__package__}.")
        modules = [module for name, module in sys.modules.items() if name.startswith(ours)]
        return [Path(file) for module in modules if (file := getattr(module, "__file__", None))]

    def _check_count(self, groups: Sequence[Table]) -> None:
        total = 0
        for group in groups:
            total += count_combinations(group, self.family(self._family_name(group)))
            if total > limits.COMBINATIONS:
                raise group.error(
                    "",
                    f"this table brings the spec to {total:,} combinations, "
                    f"but the limit is {limits.COMBINATIONS:,}",
                    "lists multiply; put values that go together in the entries of 'each'",
                )

    def _family_name(self, group: Table) -> str:
        name = group.values.get("family")
        if not isinstance(name, str):
            raise group.error("family", "a [[variants]] table must name one 'family'")
        if name not in self.families:
            raise group.error(
                "family",
                f"there is no family '{name}'",
                suggest(name, self.families, "families"),
                "a family of your own needs its parent folder in 'family_folders'",
            )
        return name

    def _variants_of(self, group: Table) -> list[Listed]:
        name = self._family_name(group)
        family, file = self.family(name), f"{self.families[name]}/family.py"
        method, variants, reasons = self._place_of(family.variant) or file, [], []
        for fields in combinations(group, family):
            try:
                with limits.time_limit("the family"):
                    parameters = family(**fields)
                    variant = parameters.variant()
                if not isinstance(variant, Variant):
                    raise InputError(method, "variant() must return a Variant")
                variant, declaration = self._with_operation(variant, file, method)
                variants.append(
                    Listed(
                        name, parameters, variant, group.place(), method, group.cuda, declaration
                    )
                )
            except InputError:
                raise
            except IllegalCombination as reason:
                reasons.append(f"{name} with {describe(fields)}: {reason}")
            except Exception as error:
                note = f"for {describe(fields)}, from {group.place()}"
                raise blame_family(error, self.folders, note) from error
        if not variants:
            raise group.error("", "every combination in this table is illegal", *reasons[:5])
        self.dropped += reasons
        return variants

    def _place_of(self, function: Callable[..., object]) -> str | None:
        code = inspect.unwrap(function).__code__
        file = short_name(code.co_filename, self.folders)
        return file and f"{file}:{code.co_firstlineno}"

    def _with_operation(
        self, variant: Variant, file: str, method: str
    ) -> tuple[Variant, Declaration | None]:
        name, folder = variant.operation, file.partition("/")[0]
        if name == Variant.operation and folder in self._operations:
            name = folder
        if name in _BUILT_IN_OPERATIONS:
            return variant, None
        if name not in self._operations:
            hint = suggest(str(name), [*_BUILT_IN_OPERATIONS, *self._operations], "operations")
            raise InputError(method, f"there is no operation {name!r}", hint)
        declared = self._classes(f"{name}/operation.py", Operation)
        if len(declared) != 1:
            message = "this file must define exactly one class that derives from Operation"
            raise InputError(f"{name}/operation.py", message)
        if not is_c_name(name):
            raise InputError(f"{name}/operation.py", "the folder's name must be a C identifier")
        declaration = declared[0].__declaration__
        declaration.name = name
        return dataclasses.replace(variant, operation=name), declaration

    def family(self, name: str) -> type[Family]:
        file = f"{self.families[name]}/family.py"
        classes = self._classes(file, Family)  # type: ignore[type-abstract]
        if len(classes) != 1 or not dataclasses.is_dataclass(classes[0]):
            message = "this file must define exactly one dataclass that derives from Family"
            raise InputError(file, message)
        return classes[0]

    def _classes(self, file: str, base: type[Base]) -> list[type[Base]]:
        try:
            module = importlib.import_module(f"{PACKAGE}.{file[:-3].replace('/', '.')}")
        except Exception as error:
            raise blame_family(error, self.folders) from error
        classes = (value for value in vars(module).values() if isinstance(value, type))
        return [c for c in classes if issubclass(c, base) and c.__module__ == module.__name__]
