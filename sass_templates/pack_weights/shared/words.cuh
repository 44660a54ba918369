// What the sources mean, and the words that they pack to. `Source` has the operation's tensors as
// functions of their indices, and `source` and `asymmetric`.
#pragma once

#include "products/packed/values.cuh"

namespace weight_only {

enum Origin : int { plain, gptq, gptq_v2, awq, compressed_tensors, mx_blocks };

// As a record holds them.
struct Scaling {
  uint32_t scale, zero;
};

// The range of some plain weights, which always includes 0. NaN stays.
struct Range {
  __device__ void add(float value) {
    low = value < low || isnan(value) ? value : low;
    high = value > high || isnan(value) ? value : high;
  }

  float low = 0, high = 0;
};

__device__ inline Scaling scaling_for(const Layout& layout, bool is_asymmetric, Range range) {
  const float largest = -range.low > range.high ? -range.low : range.high;
  if (layout.format == mxfp4) {
    // The least power of two with which nothing saturates.
    const uint32_t exponent = (__float_as_uint(fabsf(largest / 6)) + 0x7fffff) >> 23;
    return {min(exponent, 255U), 0};
  }
  const int most = (1 << code_bits(layout.format)) - 1;
  if (!is_asymmetric) return {bits_of(layout, largest / (most / 2)), most / 2 + 1U};
  const uint32_t scale = bits_of(layout, (range.high - range.low) / most);
  return {scale, min(__float2uint_rn(-range.low / value_of(layout, scale)), most)};
}

// The nearest code, and of two the even one.
__device__ inline uint32_t quantized(const Layout& layout, Scaling scaling, float weight) {
  const float scale =
      layout.format == mxfp4 ? power_of_two(scaling.scale) : value_of(layout, scaling.scale);
  if (scale == 0 || !isfinite(scale)) return scaling.zero;
  const float ratio = weight / scale, size = fabsf(ratio);
  if (layout.format != mxfp4) {
    return fminf(fmaxf(rintf(ratio) + scaling.zero, 0), (1 << code_bits(layout.format)) - 1);
  }
  const float code = size < 2 ? rintf(2 * size) : size < 4 ? rintf(size) + 2 : rintf(size / 2) + 4;
  return static_cast<uint32_t>(fminf(code, 7)) | (ratio < 0 ? 8 : 0);
}

// The code `index` of a run, from the word that holds it.
__device__ inline uint32_t code_in(const Layout& layout, int origin, int word, int index) {
  const int bits = code_bits(layout.format);
  index %= 32 / bits;
  const int place = origin == awq ? index / 2 + index % 2 * 4 : index;
  return (static_cast<uint32_t>(word) >> place * bits) % (1 << bits);
}

template <class Source>
__device__ Scaling given_scaling(const Layout& layout, const Source& from, int expert, int row,
                                 int group) {
  if (from.source == mx_blocks)
    return {static_cast<uint32_t>(from.exponents(expert, row, group)), 0};
  const bool has_rows_last = from.source != compressed_tensors;
  const int codes = 1 << code_bits(layout.format), word = row * code_bits(layout.format) / 32;
  const uint32_t scale = bits_of(
      layout, from.scales(expert, has_rows_last ? group : row, has_rows_last ? row : group));
  if (!from.has_zeros) return {scale, codes / 2U};
  const int zeros = from.zeros(expert, has_rows_last ? group : word, has_rows_last ? word : group);
  // GPTQ's first version stores each zero point less 1. GPTQModel subtracts those ones from a whole
  // word at once, so a zero point of 0 has borrowed from the next.
  const uint32_t ones = from.source == gptq ? ~0U / (codes - 1) : 0;
  return {scale, code_in(layout, from.source, zeros + ones, row)};
}

template <class Source>
__device__ uint32_t code_of(const Layout& layout, const Source& from, int expert, int row,
                            int column, Scaling scaling) {
  if (from.source == plain) return quantized(layout, scaling, from.w(expert, row, column));
  if (from.source == mx_blocks) {
    return code_in(layout, mx_blocks, from.blocks(expert, row, column / 2), column % 2);
  }
  const int word_codes = 32 / code_bits(layout.format);
  if (from.source == awq)
    return code_in(layout, awq, from.codes(expert, column, row / word_codes), row);
  const bool has_rows_last = from.source != compressed_tensors;
  const int word = column / word_codes;
  return code_in(layout, from.source,
                 from.codes(expert, has_rows_last ? word : row, has_rows_last ? row : word),
                 column);
}

// A word of codes. Padding gets the zero point, so that its weights are 0.
template <class Source, class ScalingOf, class ColumnOf>
__device__ uint32_t code_word(const Layout& layout, const Source& from, TileWord at,
                              ScalingOf scaling_of, ColumnOf column_of) {
  const int bits = code_bits(layout.format), word_pairs = 16 / bits;
  const int lane = at.word / 4 % 32, first_pair = (at.word / 128 * 4 + at.word % 4) * word_pairs;
  uint32_t word = 0;
#pragma unroll 1
  for (int i = 0; i < 2 * word_pairs; ++i) {
    const int pair = first_pair + i % word_pairs;
    const Slot slot = {at.expert, at.strip, lane / 4 + pair % 2 * 8};
    const int row = layout.row_of(slot);
    const int term = at.first_term + pair / 2 * 8 + lane % 4 * 2 + i / word_pairs;
    const Scaling scaling = scaling_of(slot, term);
    const bool is_inside = row < layout.rows && term < layout.k;
    word |= (is_inside ? code_of(layout, from, at.expert, row, column_of(at.expert, term), scaling)
                       : scaling.zero)
            << i * bits;
  }
  return word;
}

}  // namespace weight_only
