// The precision and the bits of the element types, for the host and the device alike.
#pragma once

#include <warpwright/warpwright.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#ifdef __CUDACC__
#define WW_ANYWHERE __host__ __device__
#else
#define WW_ANYWHERE
#endif

namespace warpwright::harness {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// How a type spends its bits. An integer has no exponent, and its mantissa is its magnitude.
struct Format {
  int sign_bits;
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity = false;  // e4m3 spends all but one of its top codes on numbers.

  constexpr int bytes() const { return (sign_bits + exponent_bits + mantissa_bits + 7) / 8; }
  constexpr int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  constexpr uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  constexpr uint64_t first_special() const {
    return sign() - (has_infinity ? uint64_t{1} << mantissa_bits : 1);
  }
};

// Every `type` in the harness is a ww_type that can be stored.
constexpr Format format_of(int type) {
  switch (type) {  // clang-format off
    case WW_TYPE_F64:  return {1, 11, 52, true};
    case WW_TYPE_F16:  return {1, 5, 10, true};
    case WW_TYPE_BF16: return {1, 8, 7, true};
    case WW_TYPE_E4M3: return {1, 4, 3};
    case WW_TYPE_E5M2: return {1, 5, 2, true};
    case WW_TYPE_BOOL: return {0, 0, 1};
    case WW_TYPE_I8:   return {1, 0, 7};
    case WW_TYPE_U8:   return {0, 0, 8};
    case WW_TYPE_I16:  return {1, 0, 15};
    case WW_TYPE_U16:  return {0, 0, 16};
    case WW_TYPE_I32:  return {1, 0, 31};
    case WW_TYPE_U32:  return {0, 0, 32};
    case WW_TYPE_I64:  return {1, 0, 63};
    case WW_TYPE_U64:  return {0, 0, 64};
    default:           return {1, 8, 23, true};
  }  // clang-format on
}

constexpr int size_of(int type) { return format_of(type).bytes(); }
constexpr bool is_integer(int type) { return format_of(type).exponent_bits == 0; }
constexpr bool is_8_bit_float(int type) { return size_of(type) == 1 && !is_integer(type); }

constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

constexpr double from_bits(int type, uint64_t bits) {
  const Format format = format_of(type);
  if (format.exponent_bits == 0) {
    const int unused = 63 - format.mantissa_bits;
    if (format.sign_bits == 0) return static_cast<double>(bits);
    return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
  const uint64_t code = bits & (format.sign() - 1);
  // A double with the same fields differs only in its bias, even if the number is subnormal.
  double magnitude = std::bit_cast<double>(code << (52 - format.mantissa_bits)) *
                     power_of_two(1022 + format.least_exponent());
  if (code >= format.first_special()) {
    magnitude = format.has_infinity && code == format.first_special() ? +infinity : +not_a_number;
  }
  return (bits & format.sign()) != 0 ? -magnitude : magnitude;
}

// The largest finite value.
constexpr double largest_of(int type) {
  const Format format = format_of(type);
  if (format.exponent_bits > 0) return from_bits(type, format.first_special() - 1);
  return power_of_two(format.mantissa_bits) - 1;
}

// A conversion to integers or 8-bit floats stops at the ends of their range. Others overflow.
constexpr double saturate(int type, double value) {
  if (!is_integer(type) && !is_8_bit_float(type)) return value;
  const double most = largest_of(type);
  const double least = format_of(type).sign_bits == 0 ? 0 : -most - (is_integer(type) ? 1 : 0);
  return std::clamp(value, least, most);
}

// Rounds to nearest, ties to even.
WW_ANYWHERE inline uint64_t to_bits(int type, double value) {
  const Format format = format_of(type);
  if (!format.has_infinity || std::isfinite(value)) value = saturate(type, value);
  if (format.exponent_bits == 0) return std::llrint(value);
  if (type == WW_TYPE_F64) return std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return format.sign() - 1;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(magnitude), format.least_exponent());
  const uint64_t steps = std::llrint(magnitude * power_of_two(format.mantissa_bits - exponent));
  const uint64_t binade = exponent - format.least_exponent();
  return (std::signbit(value) ? format.sign() : 0) |
         std::min((binade << format.mantissa_bits) + steps, format.first_special());
}

// Rounding to nearest moves x by at most relative * |x| + absolute.
struct Rounding {
  double relative = 0;
  double absolute = 0;
};

constexpr Rounding rounding_of(int type) {
  const Format format = format_of(type);
  if (format.exponent_bits == 0) return {0, 0.5};
  const double relative = power_of_two(-format.mantissa_bits - 1);
  return {relative, relative * power_of_two(format.least_exponent())};
}

// An element in the host's memory.
inline double decode(int type, const void* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  return from_bits(type, bits);
}

inline void encode(int type, double value, void* element) {
  const uint64_t bits = to_bits(type, value);
  std::memcpy(element, &bits, size_of(type));
}

}  // namespace warpwright::harness
