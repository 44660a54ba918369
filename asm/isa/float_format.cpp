#include "asm/isa/float_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace warpwright::sass {
namespace {

constexpr int double_fraction_bits = 52;

uint32_t largest_exponent(FloatFormat format) { return (1U << format.exponent_bits) - 1; }
int bias(FloatFormat format) { return (1 << (format.exponent_bits - 1)) - 1; }

}  // namespace

int64_t widen(uint32_t bits, FloatFormat format) {
  const uint64_t sign = bits >> (format.exponent_bits + format.fraction_bits) & 1;
  const uint32_t exponent = bits >> format.fraction_bits & largest_exponent(format);
  const uint64_t fraction = bits & ((1U << format.fraction_bits) - 1);
  uint64_t magnitude = 0;
  if (exponent == largest_exponent(format)) {
    magnitude = 0x7ffULL << double_fraction_bits |
                fraction << (double_fraction_bits - format.fraction_bits);
  } else {
    const uint64_t significand = fraction | (exponent == 0 ? 0 : 1U << format.fraction_bits);
    const int scale = std::max<int>(exponent, 1) - bias(format) - format.fraction_bits;
    magnitude = std::bit_cast<uint64_t>(std::ldexp(static_cast<double>(significand), scale));
  }
  return static_cast<int64_t>(sign << 63 | magnitude);
}

std::optional<uint32_t> narrow(int64_t double_bits, FloatFormat format) {
  const uint32_t sign = double_bits < 0 ? 1U << (format.exponent_bits + format.fraction_bits) : 0;
  const uint32_t infinity = largest_exponent(format) << format.fraction_bits;
  const double magnitude = std::fabs(std::bit_cast<double>(double_bits));
  if (!std::isfinite(magnitude)) {
    const uint64_t payload = double_bits & ((1ULL << double_fraction_bits) - 1);
    const int dropped = double_fraction_bits - format.fraction_bits;
    if (payload >> dropped << dropped != payload) return std::nullopt;
    return sign | infinity | static_cast<uint32_t>(payload >> dropped);
  }
  if (magnitude == 0) return sign;

  // The significand's leading one lands in the exponent field, so a carry from rounding does too.
  const int exponent = std::max(std::ilogb(magnitude), 1 - bias(format));
  const double significand = std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent));
  const uint64_t bits =
      (static_cast<uint64_t>(exponent + bias(format) - 1) << format.fraction_bits) +
      static_cast<uint64_t>(significand);
  if (bits == 0 || bits >= infinity) return std::nullopt;
  return sign | static_cast<uint32_t>(bits);
}

}  // namespace warpwright::sass
