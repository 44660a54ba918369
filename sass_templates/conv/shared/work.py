"""The pieces that a convolution's variant is put together from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from generator.expand import Step, Value
from generator.expand.expression import expression


@dataclass(frozen=True, eq=False)
class Work:
    """Some of a variant's steps, with what they require and cost."""

    steps: Sequence[Step] = ()
    requires: Sequence[tuple[Value, str]] = ()
    cost: Mapping[str, Value] = field(default_factory=dict)

    def __add__(self, other: "Work") -> "Work":
        cost = dict(self.cost)
        for name, term in other.cost.items():
            cost[name] = expression(cost.get(name, 0)) + term
        return Work([*self.steps, *other.steps], [*self.requires, *other.requires], cost)
