// The probes' inputs. Changing them makes the recording stale.
#include <map>
#include <random>

#include "emulator/instructions/number.hpp"
#include "tests/emulator/silicon/probe.hpp"

namespace warpwright::emulator::silicon {
namespace {

class Dice {
 public:
  uint64_t bits() { return engine_(); }
  uint64_t below(uint64_t bound) { return bits() % bound; }
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }
  template <typename Value>
  Value among(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_{90};
};

uint64_t integer(Dice& dice) {
  const auto power = uint64_t{1} << dice.below(33);
  const uint64_t small = dice.below(70), any = dice.bits(), shortened = any >> dice.between(32, 63);
  return dice.among<uint64_t>({0, UINT32_MAX, 0x80000000, 0x7fffffff, power, power - 1, 0 - power,
                               small, small, 0 - small, shortened, any, any, any});
}

// With a random sign. Short fractions make ties and exact results.
uint64_t real_near(Dice& dice, Format format, int least, int most) {
  const int top = static_cast<int>(format.largest() >> format.fraction_bits);
  const uint64_t biased = std::clamp(dice.between(least, most) + format.bias(), 0, top);
  uint64_t fraction = dice.bits() >> (64 - format.fraction_bits);
  if (dice.below(3) == 0) fraction &= UINT64_MAX << dice.below(format.fraction_bits);
  const uint64_t sign = dice.bits() & format.sign();
  return sign | std::min(biased << format.fraction_bits | fraction, format.largest());
}

uint64_t edge(Dice& dice, Format format) {
  const uint64_t normal = uint64_t{1} << format.fraction_bits, one = encode(1, format);
  const uint64_t sign = dice.bits() & format.sign();
  return sign | dice.among<uint64_t>({0, 0, 1, normal - 1, normal, one, one - 1, one + 1,
                                      encode(0.5, format), encode(0x1p31, format), format.largest(),
                                      format.largest() + 1, format.infinity() + 1, format.nan()});
}

uint64_t real(Dice& dice, Format format) {
  switch (dice.below(6)) {
    case 0:
    case 1:
      return edge(dice, format);
    case 2:
      return real_near(dice, format, -3, 3);
    case 3:
      return real_near(dice, format, -26, 66);
    case 4:
      return real_near(dice, format, -format.bias() - 2, -format.bias() + 3);
    default:
      return dice.bits() >> (64 - format.bits());
  }
}

// One infinity would hide a whole row, so each block has its own kind of numbers.
uint64_t matrix_element(Dice& dice, Format format, int block, bool is_sum) {
  const int tiny = is_sum ? -format.bias() : -format.bias() / 2;
  switch (block % 8) {
    case 0:
      return dice.below(40) == 0 ? edge(dice, format) : real_near(dice, format, -1, 1);
    case 1:
      return real_near(dice, format, 0, 0) & ~format.sign();
    case 2:
      return real_near(dice, format, -14, 7);
    case 3:
      return real_near(dice, format, tiny - 8, tiny + 2);
    case 4:
      return is_sum ? 0 : real_near(dice, format, -format.bias() - 2, 2);
    case 5:
      return dice.below(4) != 0 ? dice.bits() & format.sign() : real_near(dice, format, -9, 9);
    case 6:
      return real_near(dice, format, -tiny - 6, -tiny);
    default:
      return real_near(dice, format, -3, 3);
  }
}

Format format_named(const std::string& name) {
  return std::map<std::string, Format>{{"f64", f64},   {"f32", f32},   {"f16", f16},
                                       {"bf16", bf16}, {"e4m3", e4m3}, {"e5m2", e5m2},
                                       {"turns", f32}}
      .at(name);
}

// Eight bytes of operand 0, 1 or 2.
uint64_t elements(Dice& dice, const std::vector<std::string>& heading, int block, int operand) {
  const bool is_matrix = heading.back() == "matrices", is_sum = is_matrix && operand == 2;
  const bool is_integer = heading[0] == "integer";
  const Format format = is_integer ? f32 : format_named(heading[is_sum ? 1 : 0]);
  uint64_t packed = 0;
  for (int shift = 0; shift < 64; shift += format.bits()) {
    uint64_t element = 0;
    if (is_integer) {
      element = integer(dice) & UINT32_MAX;
    } else if (heading[0] == "turns") {
      element = real_near(dice, format, -12, 1);
    } else {
      element = is_matrix ? matrix_element(dice, format, block, is_sum) : real(dice, format);
    }
    packed |= element << shift;
  }
  return packed;
}

Rows generate(const std::vector<std::string>& heading) {
  Dice dice;
  Rows rows(thread_count);
  for (int thread = 0; thread < thread_count; ++thread) {
    std::array<uint64_t, 8> pairs{};
    for (int i = 0; i < 6; ++i) pairs[i] = elements(dice, heading, thread / 128, i / 2);
    if (heading.back() != "matrices") {  // Equal operands are an edge too.
      if (dice.below(8) == 0) pairs[2] = pairs[0];
      if (dice.below(8) == 0) pairs[4] = pairs[0];
    }
    pairs[6] = dice.bits();
    std::memcpy(rows[thread].data(), pairs.data(), sizeof pairs);
  }
  return rows;
}

}  // namespace

const Rows& inputs_for(const Probe& probe) {
  static std::map<std::vector<std::string>, Rows> made;
  Rows& rows = made[probe.heading];
  if (rows.empty()) rows = generate(probe.heading);
  return rows;
}

}  // namespace warpwright::emulator::silicon
