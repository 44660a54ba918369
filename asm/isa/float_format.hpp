// Conversions between the float formats of immediates and the double that an Operand holds.
#pragma once

#include <cstdint>
#include <optional>

namespace warpwright::sass {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
};

inline constexpr FloatFormat float16{5, 10};
inline constexpr FloatFormat bfloat16{8, 7};
inline constexpr FloatFormat float32{8, 23};
inline constexpr FloatFormat float64_high{11, 20};  // The upper word of a double.

// The bits of the equal double. Exact, also for signalling NaNs.
int64_t widen(uint32_t bits, FloatFormat format);

// Rounds to nearest even. Nothing when that would turn a finite value into infinity or a nonzero
// one into zero, or drop part of a NaN's payload.
std::optional<uint32_t> narrow(int64_t double_bits, FloatFormat format);

}  // namespace warpwright::sass
