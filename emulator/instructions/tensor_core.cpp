// A tensor core does not round products. It aligns a run of them and C to the largest exponent
// among them, cuts each off some bits below it, adds them exactly, and truncates the sum. The
// chip's record says how long the run is, and how many bits are kept.
#include "emulator/instructions/tensor_core.hpp"

namespace warpwright::emulator {
namespace {

constexpr int group = 16;  // Columns that are computed together, as one vector.
constexpr int exponent_of_zero = -1000;

template <typename Value>
using Group = std::array<Value, group>;

// Numbers as significand * 2^exponent. A subnormal's significand is below 1.
struct Split {
  Group<float> significand;
  Group<int32_t> exponent;
  Group<int32_t> finite;
};
using Splits = std::array<Split, most_depth>;

WW_VECTORIZED void split(Split& __restrict out, const uint32_t* bits, Format format, int shift,
                         uint32_t flip) {
  const auto magnitude_mask = static_cast<uint32_t>(format.nan());
  const auto largest = static_cast<uint32_t>(format.largest());
  const int fraction_bits = format.fraction_bits, sign_bit = format.bits() - 1;
  const int bias = format.bias();
  const float unit = 1.0F / static_cast<float>(1 << fraction_bits);
  for (int i = 0; i < group; ++i) {
    const uint32_t value = bits[i] >> shift, magnitude = value & magnitude_mask;
    const int biased = std::max(static_cast<int>(magnitude >> fraction_bits), 1);
    const int whole = static_cast<int>(magnitude) - ((biased - 1) << fraction_bits);
    const uint32_t sign = ((value >> sign_bit) ^ flip) << 31;
    out.significand[i] = as_float(bits_of(static_cast<float>(whole) * unit) | sign);
    out.exponent[i] = magnitude == 0 ? exponent_of_zero : biased - bias;
    out.finite[i] = magnitude <= largest ? 1 : 0;
  }
}

// tf32 is the top of its 32 bits.
int padding(const ElementType& type) { return 8 * type.bytes - type.format.value_or(f32).bits(); }

void split_group(Splits& out, const Factor& factor, int first) {
  for (int k = 0; k < factor.depth; ++k) {
    split(out[k], &factor.bits[k][first], factor.type.format.value_or(f32), padding(factor.type),
          factor.negated ? 1 : 0);
  }
}

// The sums of one row over `depth` values of k, before they are rounded; NaN where an input is not
// finite.
WW_VECTORIZED void add_products(Group<double>& __restrict sums, const Split* a, int row,
                                const Split* b, const Split& c, int depth, int kept_bits) {
  Group<int32_t> top = c.exponent, finite = c.finite;
  for (int k = 0; k < depth; ++k) {
    const int32_t exponent = a[k].exponent[row], a_finite = a[k].finite[row];
    for (int i = 0; i < group; ++i) {
      const int32_t product = exponent + b[k].exponent[i];
      top[i] = product > top[i] ? product : top[i];
      finite[i] &= a_finite & b[k].finite[i];
    }
  }
  const auto aligned = [&](float significand, int32_t exponent, int32_t top) {
    const int32_t biased = exponent - top + kept_bits + f32.bias();
    return static_cast<int32_t>(significand * as_float((biased > 0 ? biased : 0) << 23));
  };
  // 32 products of 25 bits could overflow one total.
  std::array<Group<int32_t>, 2> totals{};
  for (int k = 0; k < depth; ++k) {
    const float significand = a[k].significand[row];
    const int32_t exponent = a[k].exponent[row];
    Group<int32_t>& total = totals[k % 2];
    for (int i = 0; i < group; ++i) {
      total[i] += aligned(significand * b[k].significand[i], exponent + b[k].exponent[i], top[i]);
    }
  }
  for (int i = 0; i < group; ++i) {
    const int32_t biased = top[i] - kept_bits + f64.bias();
    const uint64_t scale = static_cast<uint64_t>(biased > 0 ? biased : 0) << 52;
    const double sum = static_cast<double>(totals[0][i]) + totals[1][i] +
                       aligned(c.significand[i], c.exponent[i], top[i]);
    sums[i] = sum * as_double(scale | static_cast<uint64_t>(finite[i] - 1));
  }
}

// With an infinity or a NaN among the inputs, the ordinary rules decide.
double plain_sum(const Factor& a, int row, const Factor& b, int column, int first, int depth,
                 double sum) {
  const auto value = [](const Factor& factor, int k, int index) {
    const double real =
        decode(factor.bits[k][index] >> padding(factor.type), factor.type.format.value_or(f32));
    return factor.negated ? -real : real;
  };
  for (int k = first; k < first + depth && !std::isnan(sum); ++k)
    sum += value(a, k, row) * value(b, k, column);
  return sum;
}

uint32_t truncate(double sum, int fraction_bits) {
  const double magnitude = std::abs(sum);
  if (magnitude >= 0x1p-126 || sum == 0) {
    const uint64_t dropped = (uint64_t{1} << (f64.fraction_bits - fraction_bits)) - 1;
    return bits_of(static_cast<float>(as_double(bits_of(sum) & ~dropped)));
  }
  return magnitude < 0x1p-149 ? 0 : encode(sum, f32, Rounding::zero);
}

using Sums = std::array<std::array<uint32_t, most_columns>, product_rows>;

void multiply_reals(Sums& sums, const Factor& a, const Factor& b, Format result,
                    const sass::Chip& chip) {
  const int kept_bits = a.type.bytes == 1 ? chip.fp8_sum_bits : chip.mma_sum_bits;
  const int run = std::min(a.depth, chip.mma_sum_bytes / a.type.bytes);
  Splits rows, columns;
  split_group(rows, a, 0);
  for (int first = 0; first < b.count; first += group) {
    split_group(columns, b, first);
    for (int k = 0; k < a.depth; k += run) {
      for (int row = 0; row < product_rows; ++row) {
        uint32_t* out = &sums[row][first];
        Split c;
        split(c, out, result, 0, 0);
        Group<double> exact;
        add_products(exact, &rows[k], row, &columns[k], c, run, kept_bits);
        for (int i = 0; i < std::min(group, b.count - first); ++i) {
          if (std::isnan(exact[i]))
            exact[i] = plain_sum(a, row, b, first + i, k, run, decode(out[i], result));
          out[i] = result == f16 ? encode(exact[i], f16)
                                 : truncate(exact[i], std::min(kept_bits, f32.fraction_bits));
        }
      }
    }
  }
}

WW_VECTORIZED void add_integer_products(Group<int32_t>& __restrict totals, const Factor& a, int row,
                                        const Factor& b, int first) {
  const int32_t a_sign = a.type.is_signed ? 0x80 : 0, b_sign = b.type.is_signed ? 0x80 : 0;
  for (int k = 0; k < a.depth; ++k) {
    const int32_t left = (static_cast<int32_t>(a.bits[k][row]) ^ a_sign) - a_sign;
    const uint32_t* right = &b.bits[k][first];
    for (int i = 0; i < group; ++i) {
      totals[i] += left * ((static_cast<int32_t>(right[i]) ^ b_sign) - b_sign);
    }
  }
}

void multiply_integers(Sums& sums, const Factor& a, const Factor& b, bool saturates) {
  for (int row = 0; row < product_rows; ++row) {
    for (int first = 0; first < b.count; first += group) {
      Group<int32_t> totals{};
      add_integer_products(totals, a, row, b, first);
      for (int i = 0; i < group; ++i) {
        const int64_t sum = int64_t{static_cast<int32_t>(sums[row][first + i])} + totals[i];
        sums[row][first + i] = saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
      }
    }
  }
}

// Lane l's sum 4i + 2h + j is at row l / 4 + 8h and column 8i + 2 (l % 4) + j.
int row_of(int index, int lane) { return lane / 4 + 8 * (index / 2 % 2); }
int column_of(int index, int lane) { return index / 4 * 8 + lane % 4 * 2 + index % 2; }

}  // namespace

void Factor::load(Step& step, Slot first) {
  const int per_word = 4 / type.bytes, groups = count / 8;
  const uint32_t mask = ~0U >> (32 - 8 * type.bytes);
  for (int k = 0; k < depth; ++k) std::fill_n(bits[k].begin(), group, 0);
  for (int word = 0; word < groups * depth / (4 * per_word); ++word) {
    const Lanes values = step.read(Source::of(first + word));
    const LaneMask unknown = step.taint_of(Source::of(first + word)).lanes();
    for (int lane = 0; lane < warp_size; ++lane) {
      const int index = lane / 4 + 8 * (word % groups);
      const int k = (word / groups * 4 + lane % 4) * per_word;
      for (int i = 0; i < per_word; ++i) {
        bits[k + i][index] = values[lane] >> (8 * type.bytes * i) & mask;
      }
      if (has_lane(unknown, lane)) tainted.set(index);
    }
  }
}

void multiply(Step& step, const Factor& a, const Factor& b, const Accumulator& accumulator) {
  const int per_word = accumulator.half ? 2 : 1, words = b.count / 2 / per_word;
  const uint32_t origin = step.collected.lanes() != 0 ? step.collected.origin : step.offset;
  const Registers& registers = step.warp.registers;
  Sums sums;
  for (auto& row : sums) std::fill_n(row.begin(), (b.count + group - 1) / group * group, 0);
  for (int index = 0; index < b.count / 2; ++index) {
    const Lanes& c = registers.value(accumulator.c + index / per_word);
    for (int lane = 0; lane < warp_size; ++lane) {
      sums[row_of(index, lane)][column_of(index, lane)] = c[lane] >> (index % per_word * 16);
    }
  }

  if (a.type.format) {
    multiply_reals(sums, a, b, accumulator.half ? f16 : f32, step.grid().chip);
  } else {
    multiply_integers(sums, a, b, accumulator.saturates);
  }

  const bool any_tainted = a.tainted.any() || b.tainted.any();
  for (int word = 0; word < words; ++word) {
    Lanes d{};
    LaneMask unknown = 0;
    for (int part = 0; part < per_word; ++part) {
      for (int lane = 0; lane < warp_size; ++lane) {
        const int index = word * per_word + part;
        const int row = row_of(index, lane), column = column_of(index, lane);
        d[lane] |= sums[row][column] << (16 * part);
        if (any_tainted && (a.tainted[row] || b.tainted[column])) unknown |= lane_bit(lane);
      }
    }
    step.write(accumulator.d + word, d,
               registers.taint(accumulator.c + word).spread() | Taint::whole(unknown, origin));
  }
}

}  // namespace warpwright::emulator
