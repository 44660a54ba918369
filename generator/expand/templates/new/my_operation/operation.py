"""y = scale * x + bias, with a bias for each column. Replace it with your own operation."""

from generator.expand import Operation, element_type, extents, reads, scalar, writes


class MyOperation(Operation):
    rows, columns = extents(2)  # They change from call to call.
    type = element_type("f32", "f16", "bf16")  # Variants are specialised for it.
    scale = scalar("f32", default=1, trials=[1, -0.3])  # It is known only when a plan runs.

    # Each tensor brings its strides and its alignment as fields.
    x = reads(type, [rows, columns])
    bias = reads(type, [columns])
    y = writes(type, [rows, columns], may_be=[x])

    work = 2 * rows * columns
