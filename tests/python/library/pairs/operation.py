"""y = factor * (x + other) or its negative, with one of each kind of member that Python binds."""

from generator.expand import Operation, element_type, extents, mode, reads, scalar, writes


class Pairs(Operation):
    rows, columns = extents(2)
    type = element_type("f32", "f16")
    sign = mode("plus", "minus", default="plus")
    factor = scalar("f32", default=1.0)

    x = reads(type, [rows, columns])
    other = reads(type, [2 * columns])  # Every second element counts.
    y = writes(type, [rows, columns], may_be=[x])
    flipped = writes("f32", [rows, columns], strides=[1, rows], optional=True)
