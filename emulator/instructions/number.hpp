// Floating-point formats, in software: every conversion rounds once, and in the mode asked for.
#pragma once

#include <cmath>

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;  // e4m3 uses those codes for numbers, and has one NaN.

  constexpr int bits() const { return 1 + exponent_bits + fraction_bits; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint64_t sign() const { return uint64_t{1} << (bits() - 1); }
  constexpr uint64_t nan() const { return sign() - 1; }  // The one that the GPU produces.
  constexpr uint64_t infinity() const { return nan() >> fraction_bits << fraction_bits; }
  constexpr uint64_t largest() const { return (has_infinity ? infinity() : nan()) - 1; }
  constexpr sass::FloatFormat immediate() const {
    return bits() == 64 ? sass::float64_high : sass::FloatFormat{exponent_bits, fraction_bits};
  }
  bool operator==(const Format&) const = default;
};

inline constexpr Format f64{11, 52}, f32{8, 23}, tf32{8, 10}, f16{5, 10}, bf16{8, 7};
inline constexpr Format e5m2{5, 2}, e4m3{4, 3, false};

enum class Rounding : uint8_t { nearest, down, up, zero };

inline Rounding take_rounding(Decoder& decoder) {
  return static_cast<Rounding>(decoder.choose({"RN", "RM", "RP", "RZ"}, 0));
}

double decode(uint64_t bits, Format format);  // Ignores what lies above the format's bits.
uint64_t encode(double value, Format format, Rounding rounding = Rounding::nearest);
// Of magnitude * 2^exponent.
uint64_t encode(bool negative, uint64_t magnitude, int exponent, Format format, Rounding rounding);

// Subnormals become zeros of the same sign.
constexpr uint64_t flush(uint64_t bits, Format format) {
  return (bits & format.infinity()) == 0 ? bits & format.sign() : bits;
}

// The same for a result. It is subnormal if it stays so when rounded to the full precision.
inline double flush_result(double value, Format format, Rounding rounding = Rounding::nearest) {
  const uint64_t doubled = encode(2 * value, format, rounding) & format.nan();
  return doubled >> format.fraction_bits < 2 ? std::copysign(0.0, value) : value;
}

// An f32 or f64 operand, for the instructions that pass a NaN on: it keeps its sign.
WideLanes read_keeping_nan(Step& step, const Source& source, Format format);

// a * b + c, where a double holds the product exactly. An inexact sum is rounded to odd, so that
// encode() can round it again to a narrower format with no error from rounding twice.
double fused(double a, double b, double c, Rounding rounding = Rounding::nearest);

// a * b + c on the bits of doubles, rounded once. A NaN among them passes through.
uint64_t fused_doubles(uint64_t a, uint64_t b, uint64_t c, Rounding rounding);

// .SAT: into [0, 1], with NaN as 0.
inline double saturate(double value) { return value > 0 ? std::min(value, 1.0) : 0; }

// The lesser or greater, with -0 below +0. A NaN loses to a number unless `propagate_nan`.
double extremum(double a, double b, bool minimum, bool propagate_nan);

// .XORSIGN gives its result the sign of a * b, where the operands count without their bars.
inline double with_product_sign(double value, double a, double b) {
  return std::copysign(value, std::signbit(a) == std::signbit(b) ? 1 : -1);
}

}  // namespace warpwright::emulator
