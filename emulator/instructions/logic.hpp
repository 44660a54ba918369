// Boolean functions that several families share, with exact taint: `false && junk` is not junk.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

// Bit by bit, the entry a * 4 + b * 2 + c of a truth table.
constexpr uint32_t look_up(uint32_t table, uint32_t a, uint32_t b, uint32_t c) {
  const auto entry = [&](int index) { return 0U - (table >> index & 1); };
  const auto by_c = [&](int first) { return blend(c, entry(first + 1), entry(first)); };
  return blend(a, blend(b, by_c(6), by_c(4)), blend(b, by_c(2), by_c(0)));
}

// The bits of look_up's result that depend on the `unknown` bits of its inputs.
constexpr uint32_t undecided(uint32_t table, const std::array<uint32_t, 3>& inputs,
                             const std::array<uint32_t, 3>& unknown) {
  const uint32_t result = look_up(table, inputs[0], inputs[1], inputs[2]);
  uint32_t changed = 0;
  for (int flipped = 1; flipped < 8; ++flipped) {
    const auto input = [&](int i) { return inputs[i] ^ (has_lane(flipped, i) ? unknown[i] : 0); };
    changed |= result ^ look_up(table, input(0), input(1), input(2));
  }
  return changed;
}

// The relations that a comparison accepts, as a set of bits.
namespace relation {
inline constexpr int less = 1, equal = 2, greater = 4, unordered = 8;
}

inline int take_relations(Decoder& decoder) {
  return decoder.require({"F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU",
                          "LEU", "GTU", "NEU", "GEU", "T"});
}

template <typename Number>
int relation_of(Number a, Number b) {
  if (a < b) return relation::less;
  if (a == b) return relation::equal;
  return a > b ? relation::greater : relation::unordered;
}

// The frame of ISETP and its kin: `first, second, a, b, other`, where each result is a test's
// outcome combined with `other` by AND, OR or XOR.
class Comparison {
 public:
  explicit Comparison(Decoder& decoder)
      : table_(tables.at(decoder.require({"AND", "OR", "XOR"}))),
        first_(decoder.predicate().slot),
        second_(decoder.predicate().slot) {}

  Slot second() const { return second_; }

  // The outcomes carry the taint that `step` has collected.
  void finish(Step& step, LaneMask first, LaneMask second, const Predicate& other) const {
    const LaneMask unknown = step.collected.lanes(), other_unknown = step.taint_of(other).lanes();
    const LaneMask with = step.test(other);
    for (const auto& [slot, outcome] : {std::pair(first_, first), std::pair(second_, second)}) {
      const LaneMask tainted =
          (unknown | other_unknown) == 0
              ? 0
              : undecided(table_, {outcome, with, 0}, {unknown, other_unknown, 0});
      step.set(slot, look_up(table_, outcome, with, 0), step.collected.only(tainted));
    }
  }

 private:
  static constexpr std::array<uint32_t, 3> tables{0xc0, 0xfc, 0x3c};

  uint32_t table_;
  Slot first_;
  Slot second_;
};

}  // namespace warpwright::emulator
