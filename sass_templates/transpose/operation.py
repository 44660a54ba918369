"""Copies matrices transposed, and may cast them on the way. See docs/transpose.md."""

from generator.expand import Operation, element_type, extent, reads, writes

TYPES = ("f32", "f16", "bf16")


class Transpose(Operation):
    outer, inner = extent(1, trials=[1, 2, 3]), extent(1, trials=[1, 2, 5])
    rows, columns = extent(least=0), extent(least=0)

    type = element_type(*TYPES)
    y_type = element_type(*TYPES, default=type)

    x = reads(type, [outer, inner, rows, columns])
    y = writes(y_type, [outer, inner, columns, rows])

    rules = [
        (
            (y_type == type) | (type == "f32") | (y_type == "f32"),
            "x and y (y_type) must have the same type, or one of them f32",
        )
    ]
