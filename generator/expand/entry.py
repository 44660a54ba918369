"""Turns a Variant into its entry in catalog.json. docs/catalog.md defines the keys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from . import conv, device, gemm
from .arguments import flattened
from .chip import Chip
from .epilogue import Epilogue
from .expression import (
    Definition,
    Expr,
    Knob,
    Named,
    Value,
    Workspace,
    expression,
    one_of,
    select,
    to_json,
)
from .family import Step, Variant
from .members import Tensor
from .operation import Declaration, Json, names_in
from .targets import Target


class _Writer:
    """Writes expressions, and gathers the names that they use, each after those that it uses."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._meanings: dict[str, Json] = {}
        self.sections: dict[str, list[Json]] = {"knobs": [], "define": [], "workspace": []}

    def value(self, value: Value) -> int | str:
        for named in expression(value).uses:
            self._declare(named)
        return to_json(value)

    def tree(
        self, value: Value | Sequence[Value] | Mapping[str, Value | Sequence[Value]]
    ) -> object:
        if isinstance(value, Mapping):
            return {key: self.tree(item) for key, item in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [self.value(item) for item in value]
        return self.value(value)

    def dimensions(self, values: Sequence[Value]) -> object:
        if isinstance(values, Expr | int):
            raise TypeError(f"a grid, a block or a cluster is a list of sizes: write [{values}]")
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
                for name, argument in flattened(step.arguments).items()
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


def _tests_of_extensions(
    variant: Variant, declaration: Declaration | None
) -> list[tuple[Value, str]]:
    """A family that was written before a mode existed is never given a problem with it."""
    built_in = {"gemm": gemm.EXTENSIONS, "conv": conv.EXTENSIONS}.get(variant.operation, ())
    known = declaration.extensions if declaration else built_in
    for each in variant.supports:
        if not any(each is other for other in known):
            raise ValueError(
                f"'supports' lists {each}, which is no extension of {variant.operation}"
            )
    return [(~x.is_used, f"it does not take {x.name}") for x in known if x not in variant.supports]


def _tests_of_shared_memory(variant: Variant) -> Iterator[tuple[Value, str]]:
    """For the steps that serve several chips, and may need more than one of those has."""
    least = min(chip.shared_bytes_per_block for chip in Chip.all())
    for step in variant.steps:
        is_small = isinstance(step.shared_bytes, int) and step.shared_bytes <= least
        if not is_small and not Target.parse(step.kernel.target).is_exact:
            needed = select(step.when, step.shared_bytes, 0)
            yield needed <= device.max_shared_bytes, "it needs more shared memory than this GPU has"


def _only_if_tuned(variant: Variant) -> Value | None:
    """`tune` verifies its winners, so a stall that is too short cannot reach a user."""
    kernels = [step.kernel for step in variant.steps]
    targets = [Target.parse(each.target) for each in kernels if each.template.endswith(".sass.j2")]
    confirmed = [chip.capability for chip in Chip.all() if chip.stalls_confirmed]
    if variant.only_if_tuned or all(t.is_exact and t.capability in confirmed for t in targets):
        return 1 if variant.only_if_tuned else None
    return ~one_of(device.compute_capability, *confirmed)


def _tests_of_what_is_not_passed(
    declaration: Declaration, entry: Json, ignored: Sequence[Tensor]
) -> list[Json]:
    """A variant is never given a stride, or an optional tensor, that its kernels do not get."""
    passed = set(_names([entry["define"], entry["steps"]]))
    mentioned = {*passed, *_names(entry["requires"])}
    allowed = passed | {each.text for tensor in ignored for each in (tensor, *tensor.strides)}
    tests = []
    for field in declaration.fields:
        if field.role == "stride" and field.name not in allowed:
            tests.append((field == field.formulas[0], f"it takes only a dense {field}"))
        elif field.role == "type" and len(field.values) > 1 and field.name not in mentioned:
            typed = {tensor.name for tensor in declaration.tensors if tensor.type is field}
            if not typed or typed & passed:
                raise ValueError(
                    f"the variant must say which '{field}' it takes, in its 'requires'"
                )
    for tensor in declaration.tensors:
        if tensor.flag is not None and tensor.name not in allowed:
            tests.append((~tensor.flag, f"it does not take '{tensor}'"))
    return [{"test": to_json(test), "reason": why} for test, why in tests]


def _names(item: object) -> Iterator[str]:
    """Those in the expressions of a part of an entry, but not in its labels and prose."""
    if isinstance(item, dict):
        item = [v for key, v in item.items() if key not in ("name", "reason", "type", "kernel")]
    if isinstance(item, list):
        for part in item:
            yield from _names(part)
    elif isinstance(item, str):
        yield from names_in(item)


def _epilogue_keys(epilogue: Epilogue) -> Json:
    operands = [{"shape": operand.shape, "type": operand.type} for operand in epilogue.operands]
    return {"epilogue": epilogue.name, "epilogue_operands": operands}


def _tile(variant: Variant, declaration: Declaration | None) -> object:
    if not isinstance(variant.tile, Mapping):
        return list(variant.tile)
    sizes = [str(field) for field in declaration.fields] if declaration else ["m", "n", "k"]
    for name, size in variant.tile.items():
        if name not in sizes or type(size) is not int or size < 1:
            rule = f"must give positive sizes to some of {', '.join(sizes)}"
            raise ValueError(f"the tile has {name} = {size!r}, but {rule}")
    return dict(variant.tile) if declaration else [variant.tile.get(name, 1) for name in sizes]


def launch_of(entry: Json) -> list[object]:
    """What a variant's hash covers besides its code. Cost and legality may change without a new
    tuning, and so may the definitions that only they use."""
    needed = set(_names([entry["workspace"], entry["steps"]])) | {"error_growth"}
    definitions: list[Json] = []
    for definition in reversed(cast(list[Json], entry["define"])):
        if definition["name"] in needed:
            needed.update(_names(definition))
            definitions.insert(0, definition)
    return [entry["knobs"], definitions, entry["workspace"], entry["steps"]]


def describe_variant(variant: Variant, declaration: Declaration | None = None) -> Json:
    """Every key but those that depend on the library: family, hash and targets."""
    for each in variant.requires:
        if isinstance(each, Expr | int):
            raise TypeError(f"'requires' has the test '{each}', but takes pairs: (test, reason)")
    writer = _Writer()
    steps = [writer.step(step) for step in variant.steps]
    tests = _with_output_tests(variant) if variant.operation == "gemm" else list(variant.requires)
    tests += _tests_of_extensions(variant, declaration)
    # Code for one chip also runs on some later ones, which the variant may not be for.
    for chip in Chip.all():
        if not variant.chips(chip):
            tests.append(
                (device.compute_capability != chip.capability, f"it is not for {chip.name}")
            )
    tests += _tests_of_shared_memory(variant)
    if variant.error_growth != 1:
        if variant.operation != "conv" or variant.error_growth < 1:
            raise ValueError("error_growth is for convolutions, and must be at least 1")
        writer.value(Definition("error_growth", variant.error_growth))
    if (only_if_tuned := _only_if_tuned(variant)) is not None:
        writer.value(Definition("only_if_tuned", only_if_tuned))
    requires = [{"test": writer.value(test), "reason": why} for test, why in tests]
    cost = [{"name": name, "value": writer.value(term)} for name, term in variant.cost.items()]
    entry: Json = {
        "operation": variant.operation,
        "tile": _tile(variant, declaration),
        **({"summation": variant.summation} if variant.summation else {}),
        **(_epilogue_keys(variant.epilogue) if variant.epilogue else {}),
        **writer.sections,
        "requires": requires,
        "cost": cost,
        "steps": steps,
    }
    if declaration:
        implied = _tests_of_what_is_not_passed(declaration, entry, variant.ignores)
        entry["requires"] = [*requires, *implied]
    return entry
