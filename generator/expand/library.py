"""Collects variants and their kernels, and writes the sources and catalog.json."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from .chip import Chip
from .cuda import Header
from .cuda_options import CudaOptions
from .entry import describe_variant, launch_of
from .errors import InputError
from .family import Variant
from .loader import Listed
from .named_expressions import NamedExpression
from .operation import Declaration, Json
from .reference import reference_variant
from .render import Renderer
from .renderings import Renderings, kernel_entry
from .source import Recipe
from .targets import Architectures, Target, narrowest

_EXPRESSION_TARGET = Target.parse("sm_80")


class Library:
    def __init__(self, name: str, architectures: Architectures, renderer: Renderer) -> None:
        self._name = name
        self._architectures = architectures
        self._renderer = renderer
        self._kernels: dict[str, Renderings] = {}
        self.headers: dict[str, Header] = {}
        self._operations: dict[str, Declaration] = {}
        self.variants: list[Json] = []
        self.expressions: list[NamedExpression] = []

    def add(self, listed: Listed) -> None:
        """Leaves the variant out if it runs on none of the library's architectures."""
        try:
            entry = self._entry(listed.variant, listed.family, listed.cuda, listed.declaration)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(
                listed.method, str(error), f"in variant {listed.variant.name}"
            ) from error
        if entry:
            self.variants.append(entry)
            if listed.declaration:
                self._operations[listed.declaration.name] = listed.declaration

    def add_references(self) -> None:
        """After the variants: one for each declared operation that the library has."""
        for declaration in self._operations.values():
            variant = reference_variant(declaration, self._renderer.folders)
            entry = self._entry(variant, variant.name, CudaOptions(), declaration)
            # It gets no output, and yet serves every problem.
            self.variants.append(entry | {"reference": True, "requires": []})

    def add_expression(self, expression: NamedExpression) -> None:
        self.expressions.append(expression)

    def write(self, folder: Path) -> None:
        (folder / "sources").mkdir(parents=True, exist_ok=True)
        kernels = []
        for kernel in self._kernels.values():
            for file, source in kernel.files().items():
                (folder / file).write_text(source.text, encoding="utf-8")
            kernels.append(kernel.entry)
        for name, header in self.headers.items():
            copy = folder / "sources/include" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(header.text, encoding="utf-8")
        for expression in self.expressions:
            for name, text in expression.sources.items():
                file = f"sources/{name}.ptx"
                (folder / file).write_text(text, encoding="utf-8")
                images = _EXPRESSION_TARGET.images(self._architectures)
                kernels.append(kernel_entry(name, images, expression.name) | {"source": file})
        catalog = {
            "format": "warpwright-catalog",
            "version": 1,
            "name": self._name,
            "kernels": kernels,
            "operations": [declaration.entry for declaration in self._operations.values()],
            "variants": self.variants,
            "expressions": [expression.entry for expression in self.expressions],
        }
        (folder / "catalog.json").write_text(json.dumps(catalog, indent=1) + "\n", encoding="utf-8")

    def _entry(
        self, variant: Variant, family: str, cuda: CudaOptions, declaration: Declaration | None
    ) -> Json:
        """Empty if the variant runs on none of the architectures."""
        if not variant.steps:
            raise ValueError("a variant needs at least one step")
        targets = [Target.parse(step.kernel.target) for step in variant.steps]
        recipes = [Recipe.of(step, cuda) for step in variant.steps]
        architectures = _architectures_of(variant, recipes, self._architectures.that_run(targets))
        if not architectures:
            return {}
        entry = describe_variant(variant, declaration)
        # The hash covers the code for every known chip, so that it is the same in all libraries.
        known = Architectures(tuple(chip.capability for chip in Chip.all())).that_run(targets)
        chips = _architectures_of(variant, recipes, known).capabilities
        codes = []
        for recipe in recipes:
            kernel = self._kernel(recipe, variant.name, chips)
            kernel.architectures |= architectures
            codes += [source.code for source in kernel.sources(chips)]
        content = [*launch_of(entry), *codes]
        return {
            "name": variant.name,
            "family": family,
            "hash": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16],
            "targets": narrowest(targets).images(architectures),
            **entry,
        }

    def _kernel(self, recipe: Recipe, variant: str, chips: Sequence[int]) -> Renderings:
        name = recipe.kernel.name
        known = self._kernels.get(name)
        if known and known.recipe.is_same_as(recipe):
            return known
        kernel = Renderings(recipe, self._renderer, variant)
        sources = kernel.sources(chips)
        if known and [each.code for each in known.sources(chips)] != [e.code for e in sources]:
            raise ValueError(
                f"the kernel {name} has other code or arguments in variant {known.variant}; "
                "put what differs in its name"
            )
        for included, header in (item for source in sources for item in source.headers.items()):
            first = self.headers.setdefault(included, header)
            if first.file != header.file:
                raise ValueError(f"'{included}' names both {first.file} and {header.file}")
        return self._kernels.setdefault(name, kernel)


def _architectures_of(
    variant: Variant, recipes: Sequence[Recipe], wanted: Architectures
) -> Architectures:
    """Those that the variant is for, and that have the shared memory that it always needs."""
    needs = [s.shared_bytes for s in variant.steps if isinstance(s.shared_bytes, int)]

    def suits(chip: Chip) -> bool:
        return variant.chips(chip) and max(needs, default=0) <= chip.shared_bytes_per_block

    has_sass = any(recipe.signature.language == "sass" for recipe in recipes)
    capabilities = (each for each in wanted.capabilities if suits(Chip.like(each)))
    return Architectures(tuple(capabilities), wanted.has_ptx and not has_sass)
