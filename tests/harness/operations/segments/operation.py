"""Sums ranges of rows. It has one of everything that the harness must take from a declaration."""

from generator.expand import Operation, extents, offsets, reads, scalar, updates, writes


class Segments(Operation):
    rows, columns, groups = extents(3)
    seed = scalar("f32", trials=[0.5, -2])  # The harness has a setting of this name too.
    strictness = scalar("f32", default=1)  # It divides the tolerance.

    x = reads("f32", [rows, columns])
    ends = reads("i32", [groups], fill=offsets(rows))
    start = reads("f32", [groups, columns])
    totals = writes("f32", [groups, columns], may_be=[start])
    counts = writes("i32", [groups], optional=True)
    calls = updates("i32", [groups])

    work = rows * columns * groups  # Far too much, so that a small benchmark checks a sample.
