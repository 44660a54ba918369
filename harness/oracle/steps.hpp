// What the oracle does to each element. The host calls these in a loop, and kernels.cu in a grid.
#pragma once

#include "harness/tensor.hpp"

namespace warpwright::harness {

// What a tensor holds.
enum Data : int32_t {
  data_bounded,   // Magnitudes from 0.5 to 1.5, so that no term of a sum is negligible.
  data_integers,  // -2, -1, 1 and 2, so that a sum is exact.
  data_normal,
  data_positive,  // Uniform up to 1: rounding errors do not cancel.
  data_wide,      // Normal, times powers of two from 2^-12 to 2^11.
  data_tiny,      // Bounded, but one factor of a product is scaled to 2^-140 .. 2^-110.
  data_huge,      // Likewise, to nearly 2^126.
  data_indices,   // Whole numbers below the scale.
  data_offsets,   // Whole numbers up to the scale, in ascending order.
};

constexpr uint32_t mix(uint32_t word) {
  word = (word ^ word >> 16) * 0x7feb352dU;
  word = (word ^ word >> 15) * 0x846ca68bU;
  return word ^ word >> 16;
}

// An element depends only on its index and the seed, so the emulator can repeat a GPU's failure.
struct Fill {
  Tensor tensor;
  int32_t data = data_bounded;
  uint32_t seed = 0;
  double scale = 1;
  uint64_t kept_bits = ~uint64_t{0};

  WW_ANYWHERE double draw(uint64_t index) const {
    constexpr uint32_t golden = 0x9e3779b9;
    const auto fraction = [](uint32_t word) {
      return static_cast<float>((word >> 8) + 1) * 0x1p-24F;
    };
    const uint32_t first = mix(mix(index) + static_cast<uint32_t>(index >> 32) * golden + seed);
    const uint32_t second = mix(first + golden);
    const float uniform = fraction(first);  // Above 0, and at most 1.
    const double sign = second >> 31 != 0 ? -scale : scale;
    switch (data) {
      case data_integers:
        return uniform > 0.5F ? 2 * sign : sign;
      case data_positive:
        return scale * uniform;
      case data_indices:
        return std::ceil(scale * uniform) - 1;
      case data_offsets: {  // Along the last axis. With an odd seed, they end at the scale.
        const uint64_t length = tensor.axes[std::max(tensor.rank - 1, 0)].extent,
                       at = index % length;
        const bool is_last = at == length - 1 && seed % 2 == 1;
        // The third of every four repeats the second, so that its range is empty.
        const double place = at % 4 == 1 ? at + 1.0 : at % 4 == 2 ? 1.0 * at : at + double{uniform};
        return is_last ? scale : std::floor(scale * place / length);
      }
      case data_normal:
      case data_wide: {  // By Box and Muller's method.
        const float normal =
            std::sqrt(-2 * std::log(uniform)) * std::cos(3.14159265F * fraction(second));
        const int exponent = static_cast<int>((second & 0xff) * 24 >> 8) - 12;
        return scale * normal * power_of_two(data == data_wide ? exponent : 0);
      }
      default:
        return sign * (uniform + 0.5F);
    }
  }

  WW_ANYWHERE void operator()(int64_t index) const {
    store_bits(tensor.address, tensor.offset_of(index), size_of(tensor.type),
               to_bits(tensor.type, draw(index)) & kept_bits);
  }
};

// What one element of an output should be. An output has a dense array of these.
struct Expectation {
  double value;
  double tolerance;
  bool may_be_nan;  // An infinite or NaN factor met a zero: of padding, or of underflow.
  bool is_unknown;  // It was not in the reference's sample, so it need only be written and no NaN.
};

// The bits of an element that was never written. They are NaN in every floating-point type.
constexpr uint64_t poison_bits(int bytes) { return ~uint64_t{0} >> (64 - 8 * bytes); }

// Integers have no NaN, so an output starts at the end of its range that is farthest from right.
WW_ANYWHERE inline uint64_t unwritten_bits(int type, const Expectation& expected) {
  const int bytes = size_of(type);
  if (!is_integer(type) || type == WW_TYPE_BOOL) return poison_bits(bytes);
  const bool is_signed = format_of(type).sign_bits > 0;
  const uint64_t most = poison_bits(bytes) >> (is_signed ? 1 : 0);
  const double middle = is_signed ? 0 : largest_of(type) / 2;
  return expected.value < middle ? most : ~most & poison_bits(bytes);
}

WW_ANYWHERE inline bool is_right(int type, uint64_t bits, const Expectation& expected) {
  if (bits == unwritten_bits(type, expected)) return false;
  const double result = from_bits(type, bits);
  if (std::isnan(result)) return std::isnan(expected.value) || expected.may_be_nan;
  if (expected.is_unknown) return true;
  if (!std::isfinite(expected.value)) return result == expected.value;
  if (!std::isfinite(expected.tolerance)) return false;
  if (std::isfinite(result)) return std::abs(result - expected.value) <= expected.tolerance;
  // Infinity is right for a number that is beyond the type's range.
  const double toward = result > 0 ? expected.value : -expected.value;
  return toward > largest_of(type) / 2 && toward + expected.tolerance > largest_of(type);
}

// `error` is what the arithmetic may have lost before the result is rounded to its type.
WW_ANYWHERE inline Expectation rounded(int type, Rounding rounding, double value, double error) {
  if (!(error >= 0) && std::isfinite(value)) return {value, +not_a_number, false};
  value = saturate(type, value);
  return {value, error + rounding.relative * (std::abs(value) + error) + rounding.absolute, false};
}

// Turns what a declared operation's reference wrote into expectations.
struct Settle {
  struct Expected {
    double value, tolerance;
  };

  int type;
  const Expected* from;
  Expectation* to;
  bool is_sample;

  WW_ANYWHERE void operator()(int64_t index) const {
    to[index] = rounded(type, rounding_of(type), from[index].value, from[index].tolerance);
    to[index].may_be_nan = std::isinf(from[index].value) && from[index].tolerance < 0;
    if (is_sample && std::bit_cast<uint64_t>(from[index].tolerance) == poison_bits(8))
      to[index] = {.is_unknown = true};
  }
};

// Gives each element its expected value, or else marks it as unwritten.
struct Overwrite {
  Tensor tensor;
  const Expectation* expected;
  bool with_value;

  WW_ANYWHERE void operator()(int64_t index) const {
    store_bits(tensor.address, tensor.offset_of(index), size_of(tensor.type),
               with_value ? to_bits(tensor.type, expected[index].value)
                          : unwritten_bits(tensor.type, expected[index]));
  }
};

// An element counts as written if it is not poison.
struct Tally {
  uint64_t wrong = 0;
  uint64_t written_in_result = 0;
  uint64_t written_in_buffer = 0;
  uint64_t written_in_guards = 0;  // In bytes.
  double squared_error = 0;
  double squared_expected = 0;
  double worst = 0;  // The largest error as a share of its tolerance.

  Tally& operator+=(const Tally& other) {
    wrong += other.wrong;
    written_in_result += other.written_in_result;
    written_in_buffer += other.written_in_buffer;
    written_in_guards += other.written_in_guards;
    squared_error += other.squared_error;
    squared_expected += other.squared_expected;
    worst = std::max(worst, other.worst);
    return *this;
  }
  uint64_t stray() const { return written_in_buffer - written_in_result; }
  bool passed() const { return wrong == 0 && stray() == 0 && written_in_guards == 0; }
  // In the Frobenius norm.
  double relative_error() const {
    return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_expected);
  }
};

struct Compare {
  Tensor tensor;
  const Expectation* expected;

  WW_ANYWHERE void operator()(int64_t index, Tally& tally) const {
    const int bytes = size_of(tensor.type);
    const uint64_t bits = load_bits(tensor.address, tensor.offset_of(index), bytes);
    const Expectation wanted = expected[index];
    const bool passes = is_right(tensor.type, bits, wanted);
    tally.wrong += !passes;
    tally.written_in_result += bits != poison_bits(bytes);
    const double error = std::abs(from_bits(tensor.type, bits) - wanted.value);
    if (passes && (wanted.is_unknown || !std::isfinite(error))) return;
    tally.squared_error += error * error;
    tally.squared_expected += wanted.value * wanted.value;
    if (error > tally.worst * wanted.tolerance) tally.worst = error / wanted.tolerance;
  }
};

// Counts what was written in an output's buffer, or in a guard band that should be all poison.
struct CountWritten {
  uint64_t address;
  int bytes;  // Of an element.
  bool is_guard;

  WW_ANYWHERE void operator()(int64_t index, Tally& tally) const {
    const bool is_written = load_bits(address, index, bytes) != poison_bits(bytes);
    tally.written_in_guards += is_written && is_guard;
    tally.written_in_buffer += is_written && !is_guard;
  }
};

}  // namespace warpwright::harness
