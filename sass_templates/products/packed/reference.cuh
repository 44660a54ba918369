// Packed weights, for the references of `linear` and `experts`.
#pragma once

#include "products/packed/values.cuh"

__device__ inline weight_only::Layout layout_of(const Problem& p, Index experts) {
  return {p.weights == Weights::int4   ? weight_only::int4
          : p.weights == Weights::int8 ? weight_only::int8
                                       : weight_only::mxfp4,
          p.type == Type::bf16,
          static_cast<int>(p.gate),
          static_cast<int>(p.reordered),
          static_cast<int>(experts),
          static_cast<int>(p.weight_rows),
          static_cast<int>(p.k),
          static_cast<int>(min(p.group, p.k))};
}

__device__ inline bool is_packed(const Problem& p) {
  return p.weights != Weights::plain && p.weights != Weights::e4m3_block;
}

struct PackedTerm {
  Index column;  // Of x.
  double weight;
};

__device__ inline PackedTerm packed_term(const Problem& p, Index experts, int expert, int row,
                                         int term) {
  const weight_only::Layout layout = layout_of(p, experts);
  const weight_only::Slot slot = layout.slot_of(expert, row);
  const auto read = [&](weight_only::Place place) {
    return static_cast<uint32_t>(static_cast<int>(p.packed(place.word))) >> place.shift;
  };
  const int code = read(layout.code(slot, term)) % (1 << weight_only::code_bits(layout.format));
  const uint32_t scale = read(layout.scale(slot, term));
  const float weight = layout.format == weight_only::mxfp4
                           ? weight_only::e2m1_value(code) *
                                 weight_only::rounded(layout, weight_only::power_of_two(scale))
                           : (code - static_cast<int>(read(layout.zero(slot, term)) & 0xff)) *
                                 weight_only::value_of(layout, scale);
  return {p.reordered ? read({layout.order_start(expert) + term, 0}) : term,
          weight_only::rounded(layout, weight)};
}

// A word of a valid buffer, with weights of about 1. The padding is as random as the rest.
__device__ inline int random_word(const weight_only::Layout& layout, Index index) {
  constexpr int header_words = weight_only::header_bytes / 4;
  if (index < header_words) return weight_only::header_word(layout, index);
  if (index >= layout.order_start(0)) {
    const Index term = index - layout.order_start(0);
    return (term * 7919 + term / layout.k) % layout.k;
  }
  const uint32_t bits = scrambled(index);
  const weight_only::TileWord at(layout, index);
  if (at.is_code) return bits;
  if (layout.format == weight_only::mxfp4) return 0x7c7c7c7c | (bits & 0x03030303);
  const bool is_zero_point =
      4 * at.word % weight_only::record_bytes(layout.format) >= 2 * weight_only::strip_rows;
  if (is_zero_point) return layout.format == weight_only::int4 ? bits & 0x0f0f0f0f : bits;
  const auto scale = [&](int16_t random) {
    const float size = ldexpf(1 + abs(random) * 0x1p-14F, -weight_only::code_bits(layout.format));
    return weight_only::bits_of(layout, random < 0 ? -size : size);
  };
  return scale(bits) | scale(bits >> 16) << 16;
}
