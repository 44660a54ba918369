#include "lib/operations/product.hpp"

namespace warpwright::runtime {
namespace {

using Tensor = PlainProduct::Tensor;

// A tensor as one matrix, or as one for each image.
struct Matrix {
  Tensor tensor;
  std::int64_t rows, columns;
  bool for_each_image = false;
  bool is_transposed = false;

  Matrix transposed() const { return {tensor, columns, rows, for_each_image, !is_transposed}; }
  std::int64_t stride() const { return for_each_image ? rows * columns : 0; }
};

std::int32_t alignment_of(const ConvProblem& conv, Tensor tensor) {
  const std::int64_t alignments[] = {conv.align_input, conv.align_filter,
                                     conv.align_output_gradient};
  return static_cast<std::int32_t>(alignments[static_cast<std::size_t>(tensor)]);
}

PlainProduct multiply(const ConvProblem& conv, const Matrix& a, const Matrix& b,
                      ww_bias_axis bias_axis) {
  ww_gemm_desc desc =
      ww_gemm_desc_of(static_cast<ww_type>(conv.type), a.rows, b.columns, a.columns);
  desc.transpose_a = a.is_transposed;
  desc.transpose_b = b.is_transposed;
  if (b.for_each_image && conv.n > 1) {
    desc.batch = conv.n;
    desc.sum_batch = a.for_each_image;
    desc.stride_a = a.stride();
    desc.stride_b = b.stride();
    desc.stride_c = desc.stride_d = desc.m * desc.n;
  }
  desc.type_d = static_cast<std::int32_t>(conv.type_result);
  desc.type_compute = static_cast<std::int32_t>(conv.type_compute);
  desc.bias_axis = conv.has_bias ? bias_axis : WW_BIAS_NONE;
  desc.activation = static_cast<std::int32_t>(conv.activation);
  desc.align_a = alignment_of(conv, a.tensor);
  desc.align_b = alignment_of(conv, b.tensor);
  desc.align_c = static_cast<std::int32_t>(conv.align_addend);
  desc.align_d = static_cast<std::int32_t>(conv.align_result);
  desc.align_bias = static_cast<std::int32_t>(conv.align_bias);
  return {make_problem(desc), a.tensor, b.tensor};
}

// Of a pointwise convolution with `c` input channels and `pixels` in an image.
PlainProduct pointwise(const ConvProblem& conv, std::int64_t c, std::int64_t pixels) {
  const bool is_batch_last = conv.layout == WW_LAYOUT_BATCH_LAST;
  // The filter as k by c, whichever way it is stored.
  const Matrix filter{Tensor::filter, conv.k, c, false, is_batch_last};
  if (conv.layout == WW_LAYOUT_CHANNELS_LAST || (!is_batch_last && pixels == 1)) {
    const Matrix input{Tensor::input, conv.n * pixels, c};
    const Matrix gradient{Tensor::output_gradient, conv.n * pixels, conv.k};
    if (!conv.reads_filter()) return multiply(conv, gradient.transposed(), input, WW_BIAS_NONE);
    return conv.reads_input() ? multiply(conv, input, filter.transposed(), WW_BIAS_PER_COLUMN)
                              : multiply(conv, gradient, filter, WW_BIAS_PER_COLUMN);
  }
  const std::int64_t columns = is_batch_last ? pixels * conv.n : pixels;
  const Matrix input{Tensor::input, c, columns, !is_batch_last};
  const Matrix gradient{Tensor::output_gradient, conv.k, columns, !is_batch_last};
  if (conv.reads_filter()) {
    return conv.reads_input() ? multiply(conv, filter, input, WW_BIAS_PER_ROW)
                              : multiply(conv, filter.transposed(), gradient, WW_BIAS_PER_ROW);
  }
  return is_batch_last ? multiply(conv, input, gradient.transposed(), WW_BIAS_NONE)
                       : multiply(conv, gradient, input.transposed(), WW_BIAS_NONE);
}

}  // namespace

std::optional<PlainProduct> as_plain_product(const Problem& problem) {
  const std::optional<ConvProblem> conv = problem.as<ConvProblem>();
  if (!conv || conv->groups > 1 || conv->pad_d + conv->pad_h + conv->pad_w > 0 ||
      (conv->extra_pad_d | conv->extra_pad_h | conv->extra_pad_w) != 0) {
    return std::nullopt;
  }
  // A product's limit on its operands counts a batch's last matrix twice.
  const std::int64_t pixels = conv->d * conv->h * conv->w, taps = conv->t * conv->r * conv->s;
  if (conv->n * pixels > max_elements / 2 / std::max(conv->c, conv->k)) return std::nullopt;
  if (taps == 1 && conv->m * conv->p * conv->q == pixels) return pointwise(*conv, conv->c, pixels);
  // The taps become channels, among which a bias on the input gradient would have to repeat.
  const bool repeats_bias = conv->has_bias && conv->pass == WW_PASS_INPUT_GRADIENT;
  if (taps == pixels && !repeats_bias) return pointwise(*conv, conv->c * taps, 1);
  return std::nullopt;
}

}  // namespace warpwright::runtime
