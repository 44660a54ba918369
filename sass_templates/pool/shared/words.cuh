// Comparisons on all the elements of a 32-bit register: one f32, or two of 16 bits.
// NaN is greater than any number, and no greater than another NaN.
#pragma once

#include <type_traits>

#include "common/packet.cuh"
#include "common/reduce.cuh"

namespace pool {

template <class T>
struct Word {
  __device__ static uint32_t repeated(uint32_t tag) { return tag * 0x10001; }

  __device__ static uint32_t greater(uint32_t a, uint32_t b) {
    const auto both = __hmax2_nan(pair(a), pair(b));
    return kit::bit_cast<uint32_t>(kit::Packet<T, 2>{both.x, both.y});
  }

  // The tag of the greater element, or of a's if they are equal.
  __device__ static uint32_t of_greater(uint32_t a, uint32_t a_tag, uint32_t b, uint32_t b_tag) {
    const uint32_t b_wins = __hgtu2_mask(pair(b), pair(a)) & __heq2_mask(pair(a), pair(a));
    return (b_tag & b_wins) | (a_tag & ~b_wins);
  }

  // Tags are compared as f16, for which one instruction sets a predicate for each half.
  __device__ static void add_where_equal(uint32_t tag, uint32_t other, float* totals,
                                         const float* terms) {
    asm("{ .reg .pred low, high;\n"
        "  setp.eq.f16x2 low|high, %2, %3;\n"
        "  @low add.rn.f32 %0, %0, %4;\n"
        "  @high add.rn.f32 %1, %1, %5; }"
        : "+f"(totals[0]), "+f"(totals[1])
        : "r"(tag), "r"(other), "f"(terms[0]), "f"(terms[1]));
  }

 private:
  __device__ static auto pair(uint32_t word) {
    using Pair = std::conditional_t<std::is_same_v<T, kit::f16>, __half2, __nv_bfloat162>;
    const auto halves = kit::bit_cast<kit::Packet<T, 2>>(word);
    return Pair(halves[0], halves[1]);
  }
};

template <>
struct Word<float> {
  __device__ static uint32_t repeated(uint32_t tag) { return tag; }

  __device__ static uint32_t greater(uint32_t a, uint32_t b) {
    return __float_as_uint(kit::Max()(__uint_as_float(a), __uint_as_float(b)));
  }

  __device__ static uint32_t of_greater(uint32_t a, uint32_t a_tag, uint32_t b, uint32_t b_tag) {
    const float first = __uint_as_float(a), second = __uint_as_float(b);
    return first == first && !(second <= first) ? b_tag : a_tag;
  }

  __device__ static void add_where_equal(uint32_t tag, uint32_t other, float* totals,
                                         const float* terms) {
    if (tag == other) *totals += *terms;
  }
};

}  // namespace pool
