"""A 2-D convolution's tensors as Tiles, with the strides turned into phases."""

from dataclasses import replace

from generator.expand import ceil_div, conv

from .planes import tensor

INPUT = tensor(conv.n, conv.c, conv.h, conv.w, conv.input_strides).in_phases()
FILTER = tensor(conv.k, conv.c, conv.r, conv.s, conv.filter_strides).in_phases()
OUTPUT = tensor(conv.n, conv.k, conv.p, conv.q, conv.output_strides)
PADDED_INPUT = replace(INPUT, origin_h=-conv.pad_h, origin_w=-conv.pad_w)
# The taps of one phase.
TAPS_H, TAPS_W = ceil_div(conv.r, conv.stride_h), ceil_div(conv.s, conv.stride_w)

# The input gradient skips the strides that lie wholly in the padding, and spans STRIDES of them.
SKIPPED_H, SKIPPED_W = conv.pad_h // conv.stride_h, conv.pad_w // conv.stride_w
INPUT_GRADIENT = replace(
    INPUT, origin_h=-(conv.pad_h % conv.stride_h), origin_w=-(conv.pad_w % conv.stride_w)
)
STRIDES_H = ceil_div(conv.h + conv.pad_h % conv.stride_h, conv.stride_h)
STRIDES_W = ceil_div(conv.w + conv.pad_w % conv.stride_w, conv.stride_w)
