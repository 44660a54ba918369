"""A kernel's arguments: each has a type, for the template, and a value, for the catalog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .expression import Value


@dataclass(frozen=True, eq=False)
class Argument:
    type: str
    value: Value | Mapping[str, Value | Sequence[Value]]


# A nested mapping is a struct, for a CUDA C++ kernel's KERNEL_ARGUMENTS.
Arguments: TypeAlias = Mapping[str, "Argument | Arguments"]


def flattened(arguments: Arguments, prefix: str = "") -> dict[str, Argument]:
    """The kernel's parameters, with structs unnested: the member `data` of `q` is q_data."""
    flat: dict[str, Argument] = {}
    for name, value in arguments.items():
        if isinstance(value, Argument):
            members = {prefix + name: value}
        elif isinstance(value, Mapping):
            members = flattened(value, f"{prefix}{name}_")
        else:
            raise TypeError(f"the argument '{prefix}{name}' needs a type, as in i32({value})")
        if twice := flat.keys() & members.keys():
            raise ValueError(f"two arguments come to the name '{min(twice)}'")
        flat |= members
    return flat


def u32(value: Value) -> Argument:
    return Argument("u32", value)


def i32(value: Value) -> Argument:
    return Argument("i32", value)


def u64(value: Value) -> Argument:
    return Argument("u64", value)


def i64(value: Value) -> Argument:
    return Argument("i64", value)


def f32(value: Value) -> Argument:
    """Alpha, beta or an integer."""
    return Argument("f32", value)


def ptr(pointer: Value, offset: Value = 0) -> Argument:
    """An operand or a workspace slice, plus an offset in bytes. Null stays null."""
    return Argument("ptr", {"pointer": pointer, "offset": offset})


def tensor_map(
    pointer: Value,
    *,
    element: Value,
    extents: Sequence[Value],
    strides: Sequence[Value],
    box: Sequence[Value],
    offset: Value = 0,
    swizzle: Value = 0,
    l2_promotion: Value = 128,
    when: Value = 1,
    element_strides: Sequence[Value] = (),
) -> Argument:
    """A TMA descriptor. Dimensions run from the innermost; strides are in bytes and omit it."""
    if not 1 <= len(extents) <= 5 or len(box) != len(extents) or len(strides) != len(extents) - 1:
        raise ValueError("a tensor map has 1 to 5 extents, as many box sides and one stride fewer")
    return Argument(
        "tensor_map",
        {
            "pointer": pointer,
            "offset": offset,
            "element": element,
            "extents": extents,
            "strides": strides,
            "box": box,
            "swizzle": swizzle,
            "l2_promotion": l2_promotion,
            "when": when,
            **({"element_strides": element_strides} if element_strides else {}),
        },
    )


def im2col_map(
    pointer: Value,
    *,
    element: Value,
    extents: Sequence[Value],
    strides: Sequence[Value],
    channels: Value,
    pixels: Value,
    lower: Sequence[Value],
    upper: Sequence[Value],
    element_strides: Sequence[Value] = (),
    offset: Value = 0,
    swizzle: Value = 0,
    l2_promotion: Value = 128,
    when: Value = 1,
) -> Argument:
    """A TMA descriptor that gathers pixels. Its dimensions are channels, w, h, d and the batch."""
    rank = len(extents)
    if not 3 <= rank <= 5 or (len(strides), len(lower), len(upper)) != (rank - 1, *[rank - 2] * 2):
        raise ValueError(
            "an im2col map has 3 to 5 extents, one stride fewer, and two fewer of each corner"
        )
    return Argument(
        "tensor_map",
        {
            "pointer": pointer,
            "offset": offset,
            "element": element,
            "extents": extents,
            "strides": strides,
            "box": [channels, pixels],
            "lower": lower,
            "upper": upper,
            "element_strides": element_strides or [1] * rank,
            "swizzle": swizzle,
            "l2_promotion": l2_promotion,
            "when": when,
        },
    )
