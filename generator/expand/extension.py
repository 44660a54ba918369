"""What an operation gains after families have been written for it."""

from dataclasses import dataclass

from .expression import Expr


@dataclass(frozen=True, eq=False)
class Extension:
    """A variant is given the problems that use one only if it lists it in `supports`."""

    name: str  # Completes "it does not take ...".
    is_used: Expr
