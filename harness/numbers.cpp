#include "harness/numbers.hpp"

#include <warpwright/warpwright.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace warpwright::harness {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity = true;  // e4m3 spends all but one of its top codes on numbers.

  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  uint32_t nan() const { return sign_bit() - 1; }
  uint32_t first_special() const {
    return has_infinity ? sign_bit() - (1U << mantissa_bits) : nan();
  }
};

FloatFormat format_of(int type) {
  switch (type) {
    case WW_TYPE_F16:
      return {5, 10};
    case WW_TYPE_BF16:
      return {8, 7};
    case WW_TYPE_E4M3:
      return {4, 3, false};
    case WW_TYPE_E5M2:
      return {5, 2};
    default:
      return {8, 23};
  }
}

double decode_float(const FloatFormat& format, uint32_t bits) {
  const uint32_t code = bits & (format.sign_bit() - 1);
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  if (code >= format.first_special()) {
    return format.has_infinity && code == format.first_special() ? sign * infinity : std::nan("");
  }
  // Subnormals share the spacing of the first normal binade.
  const int binade = std::max(static_cast<int>(code >> format.mantissa_bits) - 1, 0);
  const uint32_t steps = code - (binade << format.mantissa_bits);
  return sign * std::ldexp(steps, binade + format.least_exponent() - format.mantissa_bits);
}

uint32_t encode_float(const FloatFormat& format, double value) {
  if (std::isnan(value)) return format.nan();
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(magnitude), format.least_exponent());
  const int64_t steps = std::llrint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  const int64_t code =
      (int64_t{exponent - format.least_exponent()} << format.mantissa_bits) + steps;
  return (std::signbit(value) ? format.sign_bit() : 0) |
         std::min<int64_t>(code, format.first_special());
}

}  // namespace

const std::vector<std::string>& type_names() {
  static const std::vector<std::string> names = {"",     "f32", "f16", "bf16", "e4m3",
                                                 "e5m2", "i8",  "i32", "tf32", "f32_split"};
  return names;
}

int size_of(int type) {
  if (type == WW_TYPE_F16 || type == WW_TYPE_BF16) return 2;
  return is_8_bit_float(type) || type == WW_TYPE_I8 ? 1 : 4;
}

bool is_integer(int type) { return type == WW_TYPE_I8 || type == WW_TYPE_I32; }
bool is_8_bit_float(int type) { return type == WW_TYPE_E4M3 || type == WW_TYPE_E5M2; }

Rounding rounding_of(int type) {
  if (is_integer(type)) return {0, 0.5};
  const FloatFormat format = format_of(type);
  const double relative = std::ldexp(0.5, -format.mantissa_bits);
  return {relative, std::ldexp(relative, format.least_exponent())};
}

double saturation_of(int type) {
  if (is_integer(type)) return std::ldexp(0.5, 8 * size_of(type)) - 1;
  if (!is_8_bit_float(type)) return infinity;
  return decode_float(format_of(type), format_of(type).first_special() - 1);
}

double decode(int type, const void* element) {
  uint32_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  if (type == WW_TYPE_F32) return std::bit_cast<float>(bits);
  if (type == WW_TYPE_I32) return static_cast<int32_t>(bits);
  if (type == WW_TYPE_I8) return static_cast<int8_t>(bits);
  return decode_float(format_of(type), bits);
}

void encode(int type, double value, void* element) {
  const double limit = saturation_of(type);
  value = std::clamp(value, is_integer(type) ? -limit - 1 : -limit, limit);
  const uint32_t bits =
      is_integer(type) ? std::llrint(value) : encode_float(format_of(type), value);
  std::memcpy(element, &bits, size_of(type));
}

}  // namespace warpwright::harness
