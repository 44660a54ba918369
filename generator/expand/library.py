"""Collects variants and their kernels, and writes the sources and catalog.json."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from . import limits
from .entry import Json, describe_variant
from .errors import InputError
from .family import Kernel, Step
from .loader import Listed
from .named_expressions import NamedExpression
from .render import Renderer, code_only
from .signature import Signature
from .spec import is_c_name
from .targets import Architectures, Target, narrowest

# A variant's hash covers its code and these. Cost and legality may change without a new tuning.
_LAUNCH_KEYS = ("knobs", "define", "workspace", "steps")

_EXPRESSION_TARGET = "sm_80"


@dataclass
class _Source:
    kernel: Kernel
    signature: Signature
    variant: str  # The first that uses it, for errors.
    text: str
    code: str
    architectures: Architectures

    @property
    def file(self) -> str:
        return f"sources/{self.kernel.name}.{self.signature.language}"


class Library:
    def __init__(self, name: str, architectures: Architectures, renderer: Renderer) -> None:
        self._name = name
        self._architectures = architectures
        self._renderer = renderer
        self._sources: dict[str, _Source] = {}
        self.variants: list[Json] = []
        self.expressions: list[NamedExpression] = []

    def add(self, listed: Listed) -> None:
        """Leaves the variant out if it runs on none of the library's architectures."""
        try:
            self._add(listed)
        except (TypeError, ValueError, AttributeError) as error:
            place = f"{listed.family}/family.py"
            raise InputError(place, str(error), f"in variant {listed.variant.name}") from error

    def add_expression(self, expression: NamedExpression) -> None:
        self.expressions.append(expression)

    def write(self, folder: Path) -> None:
        (folder / "sources").mkdir(parents=True, exist_ok=True)
        for source in self._sources.values():
            (folder / source.file).write_text(source.text, encoding="utf-8")
        kernels = [
            _kernel(name, source.file, source.kernel.target, source.architectures, source.variant)
            for name, source in self._sources.items()
        ]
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
            "variants": self.variants,
            "expressions": [expression.entry for expression in self.expressions],
        }
        (folder / "catalog.json").write_text(json.dumps(catalog, indent=1) + "\n", encoding="utf-8")

    def _add(self, listed: Listed) -> None:
        variant = listed.variant
        if not variant.steps:
            raise ValueError("a variant needs at least one step")
        targets = [Target.parse(step.kernel.target) for step in variant.steps]
        architectures = self._architectures.that_run(targets)
        if not architectures:
            return
        entry = describe_variant(variant)
        sources = [self._source(step, variant.name) for step in variant.steps]
        for source in sources:
            source.architectures |= architectures
        content = [*(entry[key] for key in _LAUNCH_KEYS), *(source.code for source in sources)]
        self.variants.append(
            {
                "name": variant.name,
                "family": listed.family,
                "hash": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16],
                "targets": narrowest(targets).images(architectures),
                **entry,
            }
        )

    def _source(self, step: Step, variant: str) -> _Source:
        kernel, signature = step.kernel, _signature(step)
        known = self._sources.get(kernel.name)
        if known and _is_same_recipe(known, kernel, signature):
            return known
        with limits.time_limit("the template"):
            text = self._renderer.render(kernel, signature, variant)
        source = _Source(kernel, signature, variant, text, code_only(text), Architectures())
        if known and known.code != source.code:
            raise ValueError(
                f"the kernel {kernel.name} has other code or arguments in variant {known.variant}; "
                "put what differs in its name"
            )
        return self._sources.setdefault(kernel.name, source)


def _kernel(name: str, file: str, target: str, architectures: Architectures, user: str) -> Json:
    return {
        "name": name,
        "file": f"fatbins/{name}.fatbin",
        "source": file,
        "images": Target.parse(target).images(architectures),
        "variant": user,
    }


def _is_same_recipe(known: _Source, kernel: Kernel, signature: Signature) -> bool:
    """Spares rendering a shared kernel again. Argument order matters, unlike in a dict's ==."""
    try:
        return (
            (known.kernel.template, known.kernel.context) == (kernel.template, kernel.context)
            and known.signature == signature
            and list(known.signature.arguments) == list(signature.arguments)
        )
    except TypeError:  # A context that holds expressions cannot be compared.
        return False


def _signature(step: Step) -> Signature:
    kernel = step.kernel
    for name in (kernel.name, *step.arguments):
        if not is_c_name(name):
            raise ValueError(f"'{name}' is not a name: use letters, digits and underscores")
    if not kernel.template.endswith((".sass.j2", ".ptx.j2")):
        raise ValueError(f"the template '{kernel.template}' must end in .sass.j2 or .ptx.j2")
    language = kernel.template.split(".")[-2]
    if language == "sass" and not Target.parse(kernel.target).is_exact:
        raise ValueError(f"SASS is for one chip, such as sm_90a, but the target is {kernel.target}")
    types = {name: argument.type for name, argument in step.arguments.items()}
    return Signature(kernel.name, kernel.target, language, types)
