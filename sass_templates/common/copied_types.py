"""The types of a kernel that copies x to y, which transpose and strided_copy share."""

from typing import NamedTuple

from generator.expand import ELEMENT_TYPES, Expr, size_of


class CopiedTypes(NamedTuple):
    suffix: str  # Of the variant's name.
    context: dict[str, str | int]  # FROM and TO, for the kernel.
    requirement: tuple[Expr, str]


def copied_types(source: str, target: str, x_type: Expr, y_type: Expr) -> CopiedTypes:
    """A kernel without a cast moves bits, so it serves every type of its size."""
    if source != target:
        return CopiedTypes(
            f"{source}_to_{target}",
            {"FROM": ELEMENT_TYPES[source].cuda, "TO": ELEMENT_TYPES[target].cuda},
            ((x_type == source) & (y_type == target), f"x must be {source}, and y {target}"),
        )
    bits = ELEMENT_TYPES[source].bits
    has_size = (y_type == x_type) & (size_of(x_type) == bits // 8)
    return CopiedTypes(
        f"b{bits}",
        {"FROM": f"uint{bits}_t", "TO": f"uint{bits}_t"},
        (has_size, f"x and y must have one type of {bits} bits"),
    )
