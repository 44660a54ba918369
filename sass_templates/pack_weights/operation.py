"""Makes the packed weights of `linear` and `experts`. docs/quantized.md defines every option."""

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
from ..products.layer.fields import LARGEST
from ..products.packed.layout import FORMATS, Layout, group_field


class PackWeights(Operation):
    experts = extent(1, most=1024, trials=[1, 1, 2])
    weight_rows = extent(most=LARGEST, trials=[2, 8, 22, 72])
    k = extent(most=LARGEST, trials=[8, 32, 70, 136])

    type = element_type("f16", "bf16")  # Of the activations that it will multiply.
    weights = mode(*FORMATS)
    source = mode("plain", "gptq", "gptq_v2", "awq", "compressed_tensors", "mx_blocks")
    source_type = element_type("f16", "bf16", "f32", default=type)  # Of w, or of the scales.
    gate = fields.gate()
    group = group_field(weights)
    asymmetric = flag()  # Whether plain weights get zero points.

    groups = derived(ceil_div(k, group))
    word_codes = select(weights == "int8", 4, 8)
    row_words, k_words = ceil_div(weight_rows, word_codes), ceil_div(k, word_codes)
    is_gptq, is_awq = one_of(source, "gptq", "gptq_v2"), source == "awq"
    has_rows_last = is_gptq | is_awq
    has_integers = has_rows_last | (source == "compressed_tensors")

    w = reads(source_type, [experts, weight_rows, k], when=source == "plain")
    codes = reads(
        "i32",
        [
            experts,
            select(is_gptq, k_words, select(is_awq, k, weight_rows)),
            select(is_gptq, weight_rows, select(is_awq, row_words, k_words)),
        ],
        strides="dense",
        when=has_integers,
        fill="made",
    )
    scales = reads(
        source_type,
        [
            experts,
            select(has_rows_last, groups, weight_rows),
            select(has_rows_last, weight_rows, groups),
        ],
        strides="dense",
        when=has_integers,
    )
    zeros = reads(
        "i32",
        [
            experts,
            select(has_rows_last, groups, row_words),
            select(has_rows_last, row_words, groups),
        ],
        strides="dense",
        optional=True,
        when=has_integers,
        fill="made",
    )
    g_idx = reads(
        "i32", [experts, k], strides="dense", optional=True, when=has_integers, fill="made"
    )
    blocks = reads(
        "u8", [experts, weight_rows, 16 * groups], strides="dense", when=source == "mx_blocks"
    )
    exponents = reads(
        "u8", [experts, weight_rows, groups], strides="dense", when=source == "mx_blocks"
    )

    layout = Layout(weights, type, gate, g_idx.is_used, experts, weight_rows, k, group)
    packed_words = derived(layout.words)
    packed = writes("i32", [packed_words], strides="dense")

    rules = [
        *layout.rules(),
        (
            (source == "plain") | ((source == "mx_blocks") == (weights == "mxfp4")),
            "weights is {weights}, which the source {source} does not hold",
        ),
        (~is_awq | (weights == "int4"), "weights is {weights}, but AWQ packs only int4"),
        (
            ~asymmetric | ((source == "plain") & (weights != "mxfp4")),
            "asymmetric is for quantizing plain weights to integers, not {source} to {weights}",
        ),
        (
            (gate == "none") | (weight_rows % 2 == 0),
            "weight_rows is {weight_rows}, but a gate needs an even number",
        ),
    ]
