"""Rounds a matrix to the format e4m3_block of `linear` and `experts`. See docs/linear.md."""

from generator.expand import Operation, ceil_div, derived, element_type, extent, mode, reads, writes

from ..products.layer.fields import LARGEST, SCALE_BLOCK


class Quantize(Operation):
    matrices = extent(1, most=65535, trials=[1, 2, 3])
    rows = extent(least=0, most=LARGEST, trials=[1, 7, 33, 128, 130, 300])
    k = extent(most=LARGEST, trials=[1, 16, 100, 128, 272, 384])

    type = element_type("f16", "bf16", "f32")
    operand = mode("activations", "weights", default="activations")
    scale_rows = mode(
        SCALE_BLOCK, 1, default=SCALE_BLOCK
    )  # The rows of weights that share a scale.

    k_blocks = derived(ceil_div(k, SCALE_BLOCK))
    is_weights = operand == "weights"

    x = reads(type, [matrices, rows, k])
    y = writes("e4m3", [matrices, rows, k])
    # A block's scale is its greatest magnitude over 448, and at least 2^-126. y is x over that.
    x_scales = writes("f32", [k_blocks, rows], when=~is_weights)
    w_scales = writes("f32", [matrices, ceil_div(rows, scale_rows), k_blocks], when=is_weights)

    rules = [
        (is_weights | (matrices == 1), "matrices is {matrices}, but activations are one matrix"),
        (
            is_weights | (scale_rows == SCALE_BLOCK),
            "scale_rows is {scale_rows}, but activations have no w_scales",
        ),
    ]
