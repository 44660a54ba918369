"""Groups as the products see them. Small ones can be merged, under a block-diagonal filter."""

from dataclasses import dataclass

from generator.expand import Expr, Knob, conv, define, maximum, select

from ..shared.axes import Digit
from ..shared.work import Work

MERGE = Knob("merge", [0, 1])


@dataclass(frozen=True, eq=False)
class Groups:
    # How many of the problem's make one.
    merged: Expr

    @property
    def count(self) -> Expr:
        return conv.groups // self.merged

    @property
    def c(self) -> Expr:
        return conv.group_c * self.merged

    @property
    def k(self) -> Expr:
        return conv.group_k * self.merged

    def channels(self, padded: Expr) -> list[Digit]:
        """A filter's c. Only groups that are not merged have padding."""
        return [
            Digit(padded // self.merged, c=1, limit=conv.group_c),
            Digit(self.merged, d=-self._apart),
        ]

    def filters(self, padded: Expr) -> list[Digit]:
        """A filter's k, within a merged group. Off the diagonal, it and the channel add up to a tap
        that lies outside the filter."""
        return [
            Digit(padded // self.merged, n=1, limit=conv.group_k),
            Digit(self.merged, n=conv.group_k, d=self._apart),
        ]

    def limits(self) -> Work:
        fills_boxes = (self.merged > 1) & (self.c % 16 == 0) & (self.k % 16 == 0)
        is_legal = (MERGE == 0) | (fills_boxes & (self._apart < 2**24))
        return Work(requires=[(is_legal, "merged groups must come to 16, 32, 48 or 64 channels")])

    @property
    def _apart(self) -> Expr:
        return select(self.merged > 1, conv.t + 2 * conv.stride_d, 0)


UNMERGED = Groups(Expr("1"))


def mergeable(most: int = 64) -> Groups:
    """With the knob `merge`, the most that divide their number and have up to `most` channels."""
    merged: Expr | int = 1
    for count in (2, 4, 8, 16, 32, 64):
        fits = (conv.groups % count == 0) & (count * maximum(conv.group_c, conv.group_k) <= most)
        merged = select(fits, count, merged)
    return Groups(define("merged", select(MERGE, merged, 1)))
