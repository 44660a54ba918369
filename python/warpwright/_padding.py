"""The spellings of a convolution's or a pooling's `padding`."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

Named: TypeAlias = Literal["valid", "same", "same_lower"]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Named
# The same, checked and hashable: a name, or the padding before and after each axis.
Frozen: TypeAlias = str | tuple[tuple[int, int], ...]


class Slide(NamedTuple):
    """A window along one axis of an input."""

    size: int
    window: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.window - 1) + 1


def frozen_padding(padding: Padding) -> Frozen:
    if type(padding) is int:
        return ((padding, padding),)
    if isinstance(padding, str):
        if padding not in get_args(Named):
            names = ", ".join(get_args(Named))
            raise ValueError(f"padding is {padding!r}, but it must be numbers or one of {names}")
        return padding
    try:
        return tuple(map(_ends, _items(padding)))
    except (TypeError, ValueError):
        raise TypeError(
            f"padding is {padding!r}, but an axis takes an integer or a pair (before, after)"
        ) from None


def pads_of(padding: Frozen, slides: Sequence[Slide]) -> tuple[list[int], list[int]]:
    """Each axis's pad and extra_pad, as the C API has them."""
    if isinstance(padding, str):
        padding = tuple(_named_ends(padding, slide) for slide in slides)
    pairs = padding * len(slides) if len(padding) == 1 else padding
    if len(pairs) != len(slides) or any(before < 0 for before, _ in pairs):
        shown = tuple(pair[0] if pair[0] == pair[1] else pair for pair in padding)
        raise ValueError(
            f"padding is {shown[0] if len(shown) == 1 else shown}, but it must be an integer from "
            f"0 up, or a sequence of {len(slides)} such integers or pairs (before, after)"
        )
    return [before for before, _ in pairs], [after - before for before, after in pairs]


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0 else (value,)


def _ends(given: Any) -> tuple[int, int]:
    items = _items(given)
    before, after = map(operator.index, items if items is given else (given, given))
    return before, after


def _named_ends(name: str, slide: Slide) -> tuple[int, int]:
    total = 0 if name == "valid" else max(slide.reach - 1 - (slide.size - 1) % slide.stride, 0)
    before = (total + (name == "same_lower")) // 2
    return before, total - before
