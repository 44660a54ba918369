"""The matrices of Winograd's minimal filtering F(m, r), by Toom and Cook's construction.

In one dimension, with x of m + r - 1 inputs, w of r taps and y of m outputs:

    y  = outputs^T ((inputs x) * (taps w))
    dw = taps^T    ((inputs x) * (outputs dy))

`*` multiplies element by element. Two dimensions apply each matrix along both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import ceil, prod

Matrix = tuple[tuple[Fraction, ...], ...]

# For each number of products, the positive interpolation points, in eighths. The rest are their
# negatives, infinity and, if one more is needed, 0. A search over eighths found these to have the
# least error_growth(): for F(4, 3), under half that of the usual 1 and 2.
POINTS = {
    4: (8,),
    6: (5, 12),
    7: (2, 7, 14),
    8: (4, 8, 16),
    9: (2, 5, 9, 18),
    10: (3, 6, 10, 20),
    11: (2, 5, 7, 11, 18),
}


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def _with_roots(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients of the monic polynomial with these roots, from the constant up."""
    coefficients = [Fraction(1)]
    for root in roots:
        pairs = zip([Fraction(0), *coefficients], [*coefficients, Fraction(0)], strict=True)
        coefficients = [lower - root * same for lower, same in pairs]
    return coefficients


@dataclass(frozen=True)
class Algorithm:
    m: int
    r: int

    @property
    def size(self) -> int:
        """The inputs of a tile, and its products, along one dimension."""
        return self.m + self.r - 1

    @cached_property
    def _points(self) -> list[Fraction]:
        pairs = [Fraction(sign * point, 8) for point in POINTS[self.size] for sign in (1, -1)]
        return [*pairs, Fraction(0)][: self.size - 1]

    def _others(self, point: Fraction) -> list[Fraction]:
        return [other for other in self._points if other != point]

    def _evaluation(self, terms: int) -> Matrix:
        at_infinity = tuple(Fraction(power == terms - 1) for power in range(terms))
        return (*(tuple(x**power for power in range(terms)) for x in self._points), at_infinity)

    @cached_property
    def inputs(self) -> Matrix:
        finite = ((*_with_roots(self._others(x)), Fraction(0)) for x in self._points)
        return (*finite, tuple(_with_roots(self._points)))

    @cached_property
    def outputs(self) -> Matrix:
        return self._evaluation(self.m)

    @cached_property
    def taps(self) -> Matrix:
        """It takes the divisions, so that the other two matrices hold short binary fractions."""
        divisors = [prod(x - other for other in self._others(x)) for x in self._points]
        rows = zip(self._evaluation(self.r), [*divisors, 1], strict=True)
        return tuple(tuple(entry / divisor for entry in row) for row, divisor in rows)

    def error_growth(self, result: Matrix, operand: Matrix) -> int:
        """The size of a tile's products over that of a direct sum's terms, at its worst element.

        `result` and `operand` are `outputs` and `taps` in either order. For independent data, the
        ratio of variances along one dimension is the ratio of standard deviations in two.
        """
        variances = [
            sum(x * x for x in first) * sum(x * x for x in second)
            for first, second in zip(self.inputs, operand, strict=True)
        ]
        worst = max(
            sum(x * x * variance for x, variance in zip(row, variances, strict=True))
            for row in transposed(result)
        )
        return ceil(worst / len(operand[0]))
