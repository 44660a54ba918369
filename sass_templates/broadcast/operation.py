"""Multiplies or adds two tensors that may be strided or broadcast. See docs/transpose.md."""

from generator.expand import Operation, element_type, extent, flag, mode, reads, select, writes

TYPES = ("f32", "f16", "bf16")


class Broadcast(Operation):
    outer, inner = extent(1, trials=[1, 2, 3]), extent(1, trials=[1, 2, 5])
    rows, columns = extent(least=0), extent(least=0)

    type = element_type(*TYPES)
    b_type = element_type(*TYPES, default=type)
    mode_ = mode("multiply", "add", default="multiply", always_shown=True)
    # Such an operand has one value for each row. Along the other axes, a stride of 0 broadcasts.
    a_per_row, b_per_row = flag(), flag()

    a = reads(type, [outer, inner, rows, select(a_per_row, 1, columns)])
    b = reads(b_type, [outer, inner, rows, select(b_per_row, 1, columns)])
    y = writes(type, [outer, inner, rows, columns], may_be=[a])

    rules = [
        ((b_type == type) | (type == "f32"), "a must be f32, or have the type of b (b_type)"),
        (a_per_row + b_per_row < 2, "only one of a_per_row and b_per_row may be set"),
    ]
