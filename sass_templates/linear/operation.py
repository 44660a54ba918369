"""A language model's dense layer. docs/linear.md defines every option."""

from generator.expand import (
    Operation,
    ceil_div,
    derived,
    element_type,
    extent,
    mode,
    one_of,
    reads,
    select,
    writes,
)

from ..products.layer import fields
from ..products.layer.fields import LARGEST, SCALE_BLOCK


class Linear(Operation):
    m = extent(least=0, most=LARGEST, trials=[1, 2, 7, 16, 33, 70, 130])
    n = extent(most=LARGEST, trials=[1, 8, 24, 64, 100, 136, 264])
    k = extent(most=LARGEST, trials=[8, 32, 64, 100, 128, 272, 384])

    type = element_type("f16", "bf16")
    weights = fields.weight_format()
    activation = fields.activation()
    gate = fields.gate()
    scale_rows = mode(SCALE_BLOCK, 1, default=SCALE_BLOCK)  # The rows of w that share a scale.

    # A gate takes two rows of weights for each of the n columns of y.
    weight_rows = derived(select(gate == "none", n, 2 * n))
    k_blocks = derived(ceil_div(k, SCALE_BLOCK))
    is_scaled = weights == "e4m3_block"
    factor_type = fields.factor_type(weights, type)

    x = reads(factor_type, [m, k])
    x_scales = reads("f32", [k_blocks, m], when=is_scaled, fill="positive")
    w = reads(factor_type, [weight_rows, k], when=one_of(weights, "plain", "e4m3_block"))
    w_scales = reads(
        "f32", [ceil_div(weight_rows, scale_rows), k_blocks], when=is_scaled, fill="positive"
    )
    bias = reads(type, [weight_rows], optional=True)
    residual = reads(type, [m, n], optional=True)
    y = writes(type, [m, n], may_be=[residual])

    rules = [
        (
            is_scaled | (scale_rows == SCALE_BLOCK),
            "scale_rows is {scale_rows}, but weights in the format {weights} have no w_scales",
        ),
    ]
    work = 2 * m * weight_rows * k

    rows = m  # Its name in `experts`, for families that serve both.
