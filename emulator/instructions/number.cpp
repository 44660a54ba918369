#include "emulator/instructions/number.hpp"

#include <cfenv>

namespace warpwright::emulator {
namespace {

double power_of_two(int exponent) {
  return as_double(static_cast<uint64_t>(exponent + f64.bias()) << f64.fraction_bits);
}

// The host has no wider type to round from, so its own rounding mode is switched.
double fused_in_mode(double a, double b, double c, Rounding rounding) {
  if (rounding == Rounding::nearest) return std::fma(a, b, c);
  constexpr std::array modes{FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
  std::fesetround(modes[static_cast<int>(rounding)]);
  const volatile double factor = a;  // Volatile keeps the arithmetic between the two calls.
  const volatile double sum = std::fma(factor, b, c);
  std::fesetround(FE_TONEAREST);
  return sum;
}

}  // namespace

double decode(uint64_t bits, Format format) {
  if (format == f64) return as_double(bits);
  const uint64_t magnitude = bits & format.nan();
  double value = NAN;
  if (magnitude <= format.largest()) {
    const int exponent = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
    const uint64_t significand = magnitude - (uint64_t(exponent - 1) << format.fraction_bits);
    value = static_cast<double>(significand) *
            power_of_two(exponent - format.bias() - format.fraction_bits);
  } else if (format.has_infinity && magnitude == format.infinity()) {
    value = INFINITY;
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint64_t encode(bool negative, uint64_t magnitude, int exponent, Format format, Rounding rounding) {
  const uint64_t sign = negative ? format.sign() : 0;
  if (magnitude == 0) return sign;
  const int leading = 63 - std::countl_zero(magnitude);
  const int biased = std::max(exponent + leading + format.bias(), 1);
  const int dropped = biased - format.bias() - format.fraction_bits - exponent;
  const bool outward = rounding == (negative ? Rounding::down : Rounding::up);

  uint64_t kept = 0;
  if (dropped <= 0) {
    kept = magnitude << -dropped;
  } else {
    // `rest` is what was dropped, as a fraction of the last place. Far below it, any will do.
    constexpr uint64_t half = uint64_t{1} << 63;
    const uint64_t rest = dropped > 64 ? 1 : magnitude << (64 - dropped);
    kept = dropped >= 64 ? 0 : magnitude >> dropped;
    const bool nearer_above = rest > half || (rest == half && kept % 2 == 1);
    kept += (rounding == Rounding::nearest ? nearer_above : outward && rest != 0) ? 1 : 0;
  }
  // The significand's leading bit adds the last 1 to the exponent, or 2 if rounding carried.
  const uint64_t bits = (uint64_t(biased - 1) << format.fraction_bits) + kept;
  if (bits <= format.largest()) return sign | bits;
  return sign | (format.largest() + (rounding == Rounding::nearest || outward ? 1 : 0));
}

uint64_t encode(double value, Format format, Rounding rounding) {
  if (format == f64) return bits_of(value);
  if (std::isnan(value)) return format.nan();
  const bool negative = std::signbit(value);
  if (std::isinf(value)) return (negative ? format.sign() : 0) | (format.largest() + 1);
  const uint64_t magnitude = bits_of(value) & f64.nan();
  const int biased = std::max(static_cast<int>(magnitude >> f64.fraction_bits), 1);
  return encode(negative, magnitude - (uint64_t(biased - 1) << f64.fraction_bits),
                biased - f64.bias() - f64.fraction_bits, format, rounding);
}

WideLanes read_keeping_nan(Step& step, const Source& source, Format format) {
  const Source plain = source.without_sign();
  const auto signed_as_asked = [&](uint64_t bits) {
    return (bits & format.nan()) > format.infinity() ? bits : (bits & source.keep) ^ source.flip;
  };
  if (format == f64) return each_lane<WideLanes>(signed_as_asked, step.read_wide(plain));
  return each_lane<WideLanes>(signed_as_asked, step.read(plain));
}

double fused(double a, double b, double c, Rounding rounding) {
  const double product = a * b;
  const double sum = product + c;
  if (!std::isfinite(sum)) return sum;
  if (sum == 0 && rounding == Rounding::down) return -(-product - c);
  const double c_part = sum - product;
  const double error = (product - (sum - c_part)) + (c - c_part);
  if (error == 0 || bits_of(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

uint64_t fused_doubles(uint64_t a, uint64_t b, uint64_t c, Rounding rounding) {
  constexpr uint64_t quiet = uint64_t{1} << 51;
  const double sum = fused_in_mode(as_double(a), as_double(b), as_double(c), rounding);
  if (!std::isnan(sum)) return bits_of(sum);
  for (const uint64_t input : {b, c, a}) {
    if (std::isnan(as_double(input))) return input | quiet;
  }
  return f64.sign() | f64.infinity() | quiet;
}

double extremum(double a, double b, bool minimum, bool propagate_nan) {
  if (std::isnan(a)) return propagate_nan ? a : b;
  if (std::isnan(b)) return propagate_nan ? b : a;
  const bool less = a < b || (a == b && std::signbit(a));
  return less == minimum ? a : b;
}

}  // namespace warpwright::emulator
