"""The dense five-dimensional tensors of operations with a sliding window, in three layouts."""

from typing import NamedTuple

from .expression import Expr, Value, select

layout = Expr("layout")


class Strides(NamedTuple):
    """The elements between neighbours along each axis. A filter's `n` runs over its k."""

    n: Expr
    c: Expr
    d: Expr
    h: Expr
    w: Expr


def strides_of(n: Expr, c: Expr, d: Expr, h: Expr, w: Expr) -> Strides:
    """The strides of a dense tensor with these extents, in the problem's layout."""

    def by_layout(channels_last: Value, channels_first: Value, batch_last: Value) -> Expr:
        others = select(layout == "channels_first", channels_first, batch_last)
        return select(layout == "channels_last", channels_last, others)

    pixels, step = d * h * w, by_layout(c, 1, n)
    return Strides(
        n=select(layout == "batch_last", 1, c * pixels),
        c=by_layout(1, pixels, pixels * n),
        d=h * w * step,
        h=w * step,
        w=step,
    )
