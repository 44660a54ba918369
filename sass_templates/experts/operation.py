"""A dense layer for each group of rows, and its gradients. docs/linear.md defines every option."""

from generator.expand import (
    Operation,
    ceil_div,
    derived,
    element_type,
    extent,
    flag,
    indices,
    mode,
    offsets,
    one_of,
    reads,
    select,
    writes,
)

from ..products.layer import fields
from ..products.layer.fields import LARGEST, SCALE_BLOCK
from ..products.packed.layout import FORMATS, Layout, group_field


class Experts(Operation):
    experts = extent(most=1024, trials=[1, 2, 3, 5, 8])
    rows = extent(least=0, most=LARGEST, trials=[1, 2, 7, 16, 33, 70, 130, 300])
    n = extent(most=LARGEST, trials=[1, 8, 24, 64, 100, 136, 264])
    k = extent(most=LARGEST, trials=[8, 32, 64, 100, 128, 272, 384])

    pass_ = mode(
        "forward", "input_gradient", "weight_gradient", default="forward", always_shown=True
    )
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
    is_forward = pass_ == "forward"
    reads_x = pass_ != "input_gradient"
    is_scaled = weights == "e4m3_block"
    factor_type = fields.factor_type(weights, type)

    # An expert's rows end at the greatest of the ends up to its own, kept within 0 and `rows`.
    ends = reads("i32", [experts], fill=offsets(rows))
    tokens = extent(rows, least=0, most=LARGEST, trials=[1, 9, 50])
    # Row i is row gather[i] of x, or zeros if x has no such row.
    gather = reads("i32", [rows], optional=True, when=reads_x, fill=indices(tokens))
    x_rows = derived(select(gather.is_used, tokens, rows))

    x = reads(factor_type, [x_rows, k], when=reads_x)
    x_scales = reads("f32", [k_blocks, x_rows], when=is_scaled, fill="positive")
    w = reads(
        factor_type,
        [experts, weight_rows, k],
        when=(pass_ != "weight_gradient") & one_of(weights, "plain", "e4m3_block"),
    )
    w_scales = reads(
        "f32",
        [experts, ceil_div(weight_rows, scale_rows), k_blocks],
        when=is_scaled,
        fill="positive",
    )
    layout = Layout(weights, type, gate, reordered, experts, weight_rows, k, group)
    packed_words = derived(select(one_of(weights, *FORMATS), layout.words, 0))
    packed = reads(
        "i32", [packed_words], strides="dense", when=one_of(weights, *FORMATS), fill="made"
    )
    bias = reads(type, [experts, weight_rows], optional=True, when=is_forward)
    # Rows past the last end are not read, and those of y and dx become zeros.
    y = writes(type, [rows, n], when=is_forward)

    dy = reads(type, [rows, n], when=~is_forward)
    dx = writes(type, [rows, k], when=pass_ == "input_gradient")
    dw = writes(type, [experts, n, k], when=pass_ == "weight_gradient")

    rules = [
        (
            is_forward | (weights == "plain"),
            "weights is {weights}, but only plain weights have gradients",
        ),
        (
            is_forward | ((activation == "none") & (gate == "none")),
            "activation is {activation} and gate is {gate}, but only a bare product has gradients",
        ),
        (
            is_scaled | (scale_rows == SCALE_BLOCK),
            "scale_rows is {scale_rows}, but weights in the format {weights} have no w_scales",
        ),
        *layout.rules(),
    ]
    work = 2 * rows * weight_rows * k
