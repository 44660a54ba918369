// Turns a lane's codes into the first operand of mma.sync or wgmma.
//
// A weight is (code - zero) * scale, rounded once to the activations' type. The difference is
// exact, which one fused multiply-add with a rounded zero * scale would not be.
#pragma once

#include "common/fragment.cuh"
#include "products/packed/layout.cuh"

namespace weight_only {

template <class T, Format format>
class Converter {
 public:
  // A lane's codes for 64 terms.
  using Codes = kit::Packet<uint32_t, code_bits(format)>;

  __device__ static Codes read_codes(const unsigned char* first) {
    Codes codes;
#pragma unroll
    for (int word = 0; word < Codes::size; word += 4) {
      const auto four =
          kit::load(reinterpret_cast<const uint32_t*>(first) + 32 * word + 4 * kit::lane_index());
      for (int i = 0; i < 4; ++i) codes[word + i] = four[i];
    }
    return codes;
  }

  // Unless it `is_valid`, every weight is NaN.
  __device__ explicit Converter(const unsigned char* record, bool is_valid = true) {
    const int row = kit::lane_index() / 4;
    if constexpr (format == mxfp4) {
      const uint32_t exponents = reinterpret_cast<const uint16_t*>(record)[row];
      scales_ = kit::detail::narrow_pair<T>(kit::bit_cast<float>((exponents & 0xff) << 23),
                                            kit::bit_cast<float>(exponents >> 8 << 23));
    } else {
      scales_ = reinterpret_cast<const uint32_t*>(record)[row];
      const uint32_t zeros = reinterpret_cast<const uint16_t*>(record + 2 * strip_rows)[row];
      offsets_ = is_split ? from_bytes(__byte_perm(zeros, 0, 0x4140)) ^ signs
                          : __byte_perm(zeros, (integer_base | signs) >> 8, 0x4140);
    }
    scales_ |= is_valid ? 0 : ~0U;
  }

  // Fills the four words for the terms from 16 * `slice` on.
  __device__ void convert(const Codes& codes, int slice, uint32_t* words) const {
    constexpr int word_pairs = 16 / code_bits(format);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pair = 4 * slice + i, half = i % 2;
      const uint32_t values =
          unscaled(codes[pair / word_pairs], pair % word_pairs * code_bits(format), half);
      words[i] = fma(values, twice(scales_, half), signs);
    }
  }

 private:
  static constexpr bool is_f16 = std::is_same_v<T, kit::f16>;
  // A bf16 has too few bits to take a whole byte at once.
  static constexpr bool is_split = format == int8 && !is_f16;
  static constexpr uint32_t both = 0x10001, signs = 0x8000 * both;  // The latter is also -0.
  static constexpr uint32_t ones = (is_f16 ? 0x3c00 : 0x3f80) * both;
  // 1024 or 128, whose last bit is worth 1.
  static constexpr uint32_t integer_base = (is_f16 ? 0x6400 : 0x4300) * both;

  __device__ static uint32_t fma(uint32_t a, uint32_t b, uint32_t c) {
    using Pair = std::conditional_t<is_f16, __half2, __nv_bfloat162>;
    return as_word(__hfma2(as<Pair>(a), as<Pair>(b), as<Pair>(c)));
  }
  template <class Pair>
  __device__ static Pair as(uint32_t word) {
    return reinterpret_cast<const Pair&>(word);
  }
  template <class Pair>
  __device__ static uint32_t as_word(Pair pair) {
    return reinterpret_cast<const uint32_t&>(pair);
  }

  // ptxas folds this form into the instruction that uses it.
  __device__ static uint32_t twice(uint32_t pair, int half) {
    if (half == 0) asm("{ .reg .b16 a, b; mov.b32 {a, b}, %0; mov.b32 %0, {a, a}; }" : "+r"(pair));
    if (half == 1) asm("{ .reg .b16 a, b; mov.b32 {a, b}, %0; mov.b32 %0, {b, b}; }" : "+r"(pair));
    return pair;
  }

  // (word & mask) ^ bits. With two constants, the compiler would take two instructions.
  __device__ static uint32_t masked_into(uint32_t word, uint32_t mask, uint32_t bits) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(bits));
    return word;
  }

  // 128 plus the low seven bits, and -256 or -128 for the top bit.
  __device__ static uint32_t from_bytes(uint32_t word) {
    return fma(masked_into(word, 0x7f * both, integer_base), ones,
               masked_into(word, 0x80 * both, 0xc380 * both));
  }

  __device__ uint32_t unscaled(uint32_t word, int shift, int half) const {
    if constexpr (format == mxfp4) {
      // With its exponent in the lowest two bits of T's, a code is too small by 2^14 or 2^126.
      const int up = (is_f16 ? 9 : 6) - shift;
      const uint32_t moved = up >= 0 ? word << up : word >> -up;
      const uint32_t tiny =
          masked_into(moved, (is_f16 ? 0x0e00 : 0x01c0) * both, word << (12 - shift) & signs);
      return fma(tiny, (is_f16 ? 0x7400 : 0x7e80) * both, signs);
    } else {
      constexpr uint32_t mask = ((1 << code_bits(format)) - 1) * both;
      const uint32_t codes =
          is_split ? from_bytes(word >> shift) : masked_into(word >> shift, mask, integer_base);
      return fma(codes, ones, twice(offsets_, half));
    }
  }

  uint32_t scales_, offsets_ = 0;  // For each half.
};

}  // namespace weight_only
