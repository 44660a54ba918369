"""Turns a Variant into its entry in catalog.json. docs/catalog.md defines the keys."""

from collections.abc import Mapping, Sequence

from . import gemm
from .expression import Definition, Knob, Named, Value, Workspace, expression
from .family import Step, Variant

Json = dict[str, object]


class _Writer:
    """Writes expressions, and gathers the names that they use, each after those that it uses."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._meanings: dict[str, Json] = {}
        self.sections: dict[str, list[Json]] = {"knobs": [], "define": [], "workspace": []}

    def value(self, value: Value) -> int | str:
        written = expression(value)
        for named in written.uses:
            self._declare(named)
        return int(written.text) if written.text.isdigit() else written.text

    def tree(
        self, value: Value | Sequence[Value] | Mapping[str, Value | Sequence[Value]]
    ) -> object:
        if isinstance(value, Mapping):
            return {key: self.tree(item) for key, item in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [self.value(item) for item in value]
        return self.value(value)

    def dimensions(self, values: Sequence[Value]) -> object:
        if len(values) > 3:
            raise ValueError(f"a launch has at most 3 dimensions, not {len(values)}")
        return self.tree([*values, 1, 1, 1][:3])

    def step(self, step: Step) -> Json:
        return {
            "kernel": step.kernel.name,
            "when": self.value(step.when),
            "grid": self.dimensions(step.grid),
            "block": self.dimensions(step.block),
            "cluster": self.dimensions(step.cluster),
            "shared_bytes": self.value(step.shared_bytes),
            "dependent": self.value(step.dependent),
            "arguments": [
                {"name": name, "type": argument.type, "value": self.tree(argument.value)}
                for name, argument in step.arguments.items()
            ],
        }

    def _declare(self, named: Named) -> None:
        if id(named) in self._seen:
            return
        self._seen.add(id(named))
        meaning: Json = {"name": named.name}
        if isinstance(named, Knob):
            section, meaning["values"] = "knobs", list(named.values)
        elif isinstance(named, Workspace):
            section, meaning["bytes"] = "workspace", self.value(named.size)
        else:
            assert isinstance(named, Definition)
            section, meaning["value"] = "define", self.value(named.value)
        first = self._meanings.setdefault(named.name, meaning)
        if first is meaning:
            self.sections[section].append(meaning)
        elif first != meaning:
            raise ValueError(f"'{named.name}' has two meanings: {first} and {meaning}")


def _with_output_tests(variant: Variant) -> list[tuple[Value, str]]:
    """A family that knows nothing of epilogues and rounding is never given a problem with them."""
    how = "to nearest" if variant.rounding == "nearest" else "stochastically"
    tests = [*variant.requires, (gemm.rounding == variant.rounding, f"it rounds only {how}")]
    if epilogue := variant.epilogue:
        return [(gemm.epilogue == epilogue.number, f"it is for the epilogue {epilogue}"), *tests]
    return [*tests, (gemm.epilogue == 0, "it has no named epilogue")]


def describe_variant(variant: Variant) -> Json:
    """Every key but those that depend on the library: family, hash and targets."""
    writer = _Writer()
    steps = [writer.step(step) for step in variant.steps]
    tests = _with_output_tests(variant) if variant.operation == "gemm" else list(variant.requires)
    if variant.error_growth != 1:
        if variant.operation != "conv" or variant.error_growth < 1:
            raise ValueError("error_growth is for convolutions, and must be at least 1")
        writer.value(Definition("error_growth", variant.error_growth))
    requires = [{"test": writer.value(test), "reason": why} for test, why in tests]
    cost = [{"name": name, "value": writer.value(term)} for name, term in variant.cost.items()]
    return {
        "operation": variant.operation,
        "tile": dict(variant.tile) if isinstance(variant.tile, Mapping) else list(variant.tile),
        **({"summation": variant.summation} if variant.summation else {}),
        **({"epilogue": variant.epilogue.name} if variant.epilogue else {}),
        **writer.sections,
        "requires": requires,
        "cost": cost,
        "steps": steps,
    }
