// Turns a lane's codes into the first operand of mma.sync or wgmma.
//
// A weight is (code - zero) * scale, rounded once to the activations' type. The difference is
// exact, which one fused multiply-add with a rounded zero * scale would not be.
#pragma once

#include "common/fragment.cuh"
#include "products/packed/layout.cuh"

namespace weight_only {

// Arithmetic on words that hold two values of T.
template <class T>
struct Pairs {
  static constexpr bool is_f16 = std::is_same_v<T, kit::f16>;
  static constexpr uint32_t both = 0x10001, signs = 0x8000 * both;

  __device__ static constexpr uint32_t power_of_two(int exponent) {
    return (is_f16 ? (15 + exponent) << 10 : (127 + exponent) << 7) * both;
  }

  __device__ static uint32_t fma(uint32_t a, uint32_t b, uint32_t c) {
    using Pair = std::conditional_t<is_f16, __half2, __nv_bfloat162>;
    const auto pair = [](uint32_t word) { return reinterpret_cast<const Pair&>(word); };
    const Pair result = __hfma2(pair(a), pair(b), pair(c));
    return reinterpret_cast<const uint32_t&>(result);
  }
  __device__ static uint32_t add(uint32_t a, uint32_t b) { return fma(a, power_of_two(0), b); }
  __device__ static uint32_t multiply(uint32_t a, uint32_t b) { return fma(a, b, signs); }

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
};

template <class T, Format format>
class Converter {
  using P = Pairs<T>;
  static constexpr bool is_f16 = P::is_f16;
  static constexpr uint32_t both = P::both, signs = P::signs;

 public:
  // A lane's codes for 64 terms.
  using Codes = kit::Packet<uint32_t, code_bits(format)>;

  __device__ static Codes read_codes(const unsigned char* first) {
    const uint32_t* const own = reinterpret_cast<const uint32_t*>(first) + 4 * kit::lane_index();
    Codes codes;
#pragma unroll
    for (int word = 0; word < Codes::size; word += 4) {
      const auto four = kit::load(own + 32 * word);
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
      const uint32_t bytes = reinterpret_cast<const uint16_t*>(record + 2 * strip_rows)[row];
      const uint32_t zeros = __byte_perm(bytes, 0, 0x4140);
      if constexpr (format == int8) {
        offsets_ = from_bytes(zeros) ^ signs;
      } else if constexpr (is_f16) {
        offsets_ =
            P::masked_into(bytes * 0x1001, 0x00f0000f, 0xd400e400);  // -(64 + z), -(1024 + z)
      } else {
        offsets_ = P::multiply(zeros, P::power_of_two(127) | signs);
        scales_ = P::multiply(scales_, P::power_of_two(6));
      }
    }
    scales_ |= is_valid ? 0 : ~0U;
  }

  // Fills the four words for the terms from 16 * `slice` on.
  __device__ void convert(const Codes& codes, int slice, uint32_t* words) const {
    constexpr int word_pairs = 16 / code_bits(format);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pair = 4 * slice + i, half = i % 2, shift = pair % word_pairs * code_bits(format);
      words[i] =
          P::multiply(unscaled(codes[pair / word_pairs], shift, half), P::twice(scales_, half));
    }
  }

 private:
  // In f16, 1024 plus each low byte. A bf16 has too few bits for that, so it gets the byte itself:
  // 128 plus the low seven bits, and -256 or -128 for the top bit.
  __device__ static uint32_t from_bytes(uint32_t word) {
    if constexpr (is_f16) return P::masked_into(word, 0xff * both, P::power_of_two(10));
    return P::add(P::masked_into(word, 0x7f * both, P::power_of_two(7)),
                  P::masked_into(word, 0x80 * both, P::power_of_two(8) | signs));
  }

  __device__ uint32_t unscaled(uint32_t word, int shift, int half) const {
    const uint32_t offset = P::twice(offsets_, half);
    if constexpr (format == mxfp4) {
      // With its exponent in the lowest two bits of T's, a code is too small by 2^14 or 2^126.
      const int up = (is_f16 ? 9 : 6) - shift;
      const uint32_t moved = up >= 0 ? word << up : word >> -up,
                     sign = word << (12 - shift) & signs;
      return P::multiply(P::masked_into(moved, (is_f16 ? 0x0e00 : 0x01c0) * both, sign),
                         P::power_of_two(is_f16 ? 14 : 126));
    } else if constexpr (format == int8) {
      return P::add(from_bytes(word >> shift), offset);
    } else {
      // The second half's codes are the upper four bits of their bytes, and stay there. In f16 they
      // join 1024 or 64. In bf16 they are subnormal, and the difference comes out 64 times too
      // small.
      const uint32_t bytes = word >> shift / 8 * 8, mask = (half == 0 ? 0x0f : 0xf0) * both;
      if constexpr (is_f16) {
        return P::add(
            P::masked_into(bytes, mask, half == 0 ? P::power_of_two(10) : P::power_of_two(6)),
            offset);
      } else {
        return P::fma(bytes & mask, half == 0 ? P::power_of_two(127) : P::power_of_two(123),
                      offset);
      }
    }
  }

  uint32_t scales_, offsets_ = 0;  // For each half.
};

}  // namespace weight_only
