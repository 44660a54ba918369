"""Collects variants and their kernels, and writes the sources and catalog.json."""

import hashlib
import json
from pathlib import Path

from .cuda import Header
from .cuda_options import CudaOptions
from .entry import describe_variant
from .errors import InputError
from .family import Variant
from .loader import Listed
from .named_expressions import NamedExpression
from .operation import Declaration, Json
from .reference import reference_variant
from .render import Renderer
from .source import Recipe, Source, make_source
from .targets import Architectures, Target, narrowest

# A variant's hash covers its code and these. Cost and legality may change without a new tuning.
_LAUNCH_KEYS = ("knobs", "define", "workspace", "steps")

_EXPRESSION_TARGET = "sm_80"


class Library:
    def __init__(self, name: str, architectures: Architectures, renderer: Renderer) -> None:
        self._name = name
        self._architectures = architectures
        self._renderer = renderer
        self._sources: dict[str, Source] = {}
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
        for source in self._sources.values():
            (folder / source.file).write_text(source.text, encoding="utf-8")
            name, target = source.recipe.kernel.name, source.recipe.kernel.target
            kernels.append(_kernel(name, source.file, target, source.architectures, source.variant))
            if source.flags:
                kernels[-1] |= {"flags": source.flags, "headers": list(source.headers)}
        for name, header in self.headers.items():
            copy = folder / "sources/include" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(header.text, encoding="utf-8")
        for expression in self.expressions:
            for name, text in expression.sources.items():
                file = f"sources/{name}.ptx"
                (folder / file).write_text(text, encoding="utf-8")
                kernels.append(
                    _kernel(name, file, _EXPRESSION_TARGET, self._architectures, expression.name)
                )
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
        architectures = self._architectures.that_run(targets)
        if not architectures:
            return {}
        entry = describe_variant(variant, declaration)
        sources = [self._source(Recipe.of(step, cuda), variant.name) for step in variant.steps]
        for source in sources:
            source.architectures |= architectures
        content = [*(entry[key] for key in _LAUNCH_KEYS), *(source.code for source in sources)]
        return {
            "name": variant.name,
            "family": family,
            "hash": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16],
            "targets": narrowest(targets).images(architectures),
            **entry,
        }

    def _source(self, recipe: Recipe, variant: str) -> Source:
        name = recipe.kernel.name
        known = self._sources.get(name)
        if known and known.recipe.is_same_as(recipe):
            return known
        source = make_source(recipe, self._renderer, variant)
        if known and known.code != source.code:
            raise ValueError(
                f"the kernel {name} has other code or arguments in variant {known.variant}; "
                "put what differs in its name"
            )
        for included, header in source.headers.items():
            first = self.headers.setdefault(included, header)
            if first.file != header.file:
                raise ValueError(f"'{included}' names both {first.file} and {header.file}")
        return self._sources.setdefault(name, source)


def _kernel(name: str, file: str, target: str, architectures: Architectures, user: str) -> Json:
    return {
        "name": name,
        "file": f"fatbins/{name}.fatbin",
        "source": file,
        "images": Target.parse(target).images(architectures),
        "variant": user,
    }
