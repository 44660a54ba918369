from generator.expand import Operation, element_type, extents, reads, scalar, writes


class RmsNorm(Operation):
    rows, columns = extents(2)
    type = element_type("f32", "f16", "bf16")
    epsilon = scalar("f32", default=1e-6)

    x = reads(type, [rows, columns])
    residual = reads(type, [rows, columns])
    gain = reads(type, [columns])
    y = writes(type, [rows, columns])
    sum = writes(type, [rows, columns], may_be=[x, residual])
