"""Runs a GEMM variant as some of the steps of another operation.

A variant is expressions of the problem, so putting other expressions in place of GEMM's variables
carries over all of it: kernels, knobs, workspace, requirements and cost.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from generator.expand import (
    CONSTANTS,
    Argument,
    Expr,
    Knob,
    Step,
    Value,
    Variant,
    Workspace,
    define,
    gemm,
)
from generator.expand.arguments import flattened
from generator.expand.expression import Definition, Named, expression

_NAME = re.compile(r"\b[A-Za-z_]\w*")
_SHARED = ("sm_count", "compute_capability", "max_shared_bytes", "l2_bytes", "resident_clusters")

# D = A B, in f32 and aligned.
_PLAIN: dict[str, Value] = {
    **{name: 0 for name, x in vars(gemm).items() if isinstance(x, Expr) and name not in _SHARED},
    **{f"type_{x}": "f32" for x in (*"abcd", "bias", "compute")},
    **{f"align_{x}": 16 for x in (*"abcd", "bias")},
    **dict.fromkeys(("null", "c", "bias", "alpha_pointer", "beta_pointer"), "null"),
    "batch": 1,
    "alpha": 1,
    # Constants that other operations have no name for.
    **{name: CONSTANTS[name] for name in ("per_column", "per_row")},
}


def nested(variant: Variant, **problem: Value) -> Variant:
    """`problem` gives values to GEMM's variables, and may overrule the variant's definitions.

    The variant's own names get the prefix gemm_.
    """
    substitute = _Substitution({**_PLAIN, **problem})
    return replace(
        variant,
        requires=[(substitute(test), f"in its product, {why}") for test, why in variant.requires],
        cost={name: substitute(term) for name, term in variant.cost.items()},
        steps=[substitute.step(step) for step in variant.steps],
    )


class _Substitution:
    def __init__(self, values: Mapping[str, Value]) -> None:
        self._words: dict[str, Expr] = {}
        for name, value in values.items():
            given = expression(value)
            self._words[name] = given if given.text.isalnum() else define(f"gemm_{name}", given)

    def __call__(self, value: Value) -> Expr:
        original = expression(value)
        for named in original.uses:
            if named.name not in self._words:
                self._words[named.name] = self._renamed(named)
        words = {x: self._words[x] for x in _NAME.findall(original.text) if x in self._words}
        text = _NAME.sub(lambda found: str(words.get(found[0], found[0])), original.text)
        uses = (named for word in words.values() for named in word.uses)
        return Expr(text, uses, "?:" if " " in text else "unary")

    def step(self, step: Step) -> Step:
        return replace(
            step,
            when=self(step.when),
            grid=self._each(step.grid),
            block=self._each(step.block),
            cluster=self._each(step.cluster),
            shared_bytes=self(step.shared_bytes),
            dependent=self(step.dependent),
            arguments={name: self._argument(x) for name, x in flattened(step.arguments).items()},
        )

    def _each(self, values: Sequence[Value]) -> list[Expr]:
        return [self(value) for value in values]

    def _argument(self, argument: Argument) -> Argument:
        if not isinstance(argument.value, Mapping):
            return Argument(argument.type, self(argument.value))
        fields = {
            key: self(value) if isinstance(value, Value) else self._each(value)
            for key, value in argument.value.items()
        }
        return Argument(argument.type, fields)

    def _renamed(self, named: Named) -> Expr:
        if isinstance(named, Knob):
            return named
        if isinstance(named, Workspace):
            return Workspace(f"gemm_{named.name}", self(named.size))
        assert isinstance(named, Definition)
        return define(f"gemm_{named.name}", self(named.value))
