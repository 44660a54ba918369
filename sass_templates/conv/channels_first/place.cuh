// A pixel or a tap as one word, so that two instructions find the element where they meet.
//
// The low bits are its share of the element's address in shared memory. Each high bit stands for a
// row or a column of the filter. A tap has its own two, and a pixel those that reach its padding.
#pragma once

#include "common/elements.cuh"

namespace channels_first {

using Element = ELEMENT;  // An unsigned integer: only the tensor cores know the type.
constexpr int depth = 128 / sizeof(Element);  // The terms of a step.
constexpr int word_terms = 4 / sizeof(Element), packet = 16 / sizeof(Element);

using Place = uint32_t;
constexpr Place address_mask = (1 << ADDRESS_BITS) - 1;
constexpr Place nowhere = address_mask;  // Whatever it meets is a zero.

// If the two have a high bit in common, the sum is beyond all shared memory, and becomes `zero`.
__device__ inline uint32_t address_of(Place row, Place term, uint32_t zero) {
  return __viaddmin_u32(row & (term | address_mask), term & address_mask, zero);
}

}  // namespace channels_first
