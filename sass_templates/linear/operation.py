"""A language model's dense layer. docs/linear.md defines every option."""

from generator.expand import (
    Operation,
    ceil_div,
    derived,
    element_type,
    extent,
    flag,
    mode,
    one_of,
    reads,
    select,
    writes,
)

from ..products.layer import fields
from ..products.layer.fields import LARGEST, SCALE_BLOCK
from ..products.packed.layout import FORMATS, Layout, group_field


class Linear(Operation):
    m = extent(least=0, most=LARGEST, trials=[1, 2, 7, 16, 33, 70, 130])
    n = extent(most=LARGEST, trials=[1, 8, 24, 64, 100, 136, 264])
    k = extent(most=LARGEST, trials=[8, 32, 64, 100, 128, 272, 384])

    type = element_type("f16", "bf16")
    weights = fields.weight_format()
    activation = fields.activation()
    gate = fields.gate()
    scale_rows = mode(SCALE_BLOCK, 1, default=SCALE_BLOCK)  # The rows of w that share a scale.
    group = group_field(weights)
    reordered = flag()  # Whether packed weights have an order of their own for the terms.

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
    layout = Layout(weights, type, gate, reordered, 1, weight_rows, k, group)
    packed_words = derived(select(one_of(weights, *FORMATS), layout.words, 0))
    packed = reads(
        "i32", [packed_words], strides="dense", when=one_of(weights, *FORMATS), fill="made"
    )
    bias = reads(type, [weight_rows], optional=True)
    residual = reads(type, [m, n], optional=True)
    y = writes(type, [m, n], may_be=[residual])

    rules = [
        (
            is_scaled | (scale_rows == SCALE_BLOCK),
            "scale_rows is {scale_rows}, but weights in the format {weights} have no w_scales",
        ),
        *layout.rules(),
    ]
    work = 2 * m * weight_rows * k

    rows = m  # Its name in `experts`, for families that serve both.
