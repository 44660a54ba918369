"""Copies rows between any strides, and may cast, repeat or stack them. See docs/transpose.md."""

from generator.expand import Operation, element_type, extent, reads, writes

TYPES = ("f32", "f16", "bf16")


class StridedCopy(Operation):
    slices = extent(1, trials=[1, 2, 3, 5, 9])
    outer, inner = extent(1, trials=[1, 2, 3]), extent(1, trials=[1, 2, 5])
    rows, columns = extent(least=0), extent(least=0)

    type = element_type(*TYPES)
    y_type = element_type(*TYPES, default=type)

    # Slice 1 of y is a copy of x1, and so on. Every slice without such a source is a copy of x.
    x = reads(type, [outer, inner, rows, columns])
    x1 = reads(type, [outer, inner, rows, columns], optional=True)
    x2 = reads(type, [outer, inner, rows, columns], optional=True)
    x3 = reads(type, [outer, inner, rows, columns], optional=True)
    y = writes(y_type, [slices, outer, inner, rows, columns])
