// What the families of integer instructions share.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

inline int64_t extend(uint32_t value, bool is_signed) {
  return is_signed ? int64_t{static_cast<int32_t>(value)} : int64_t{value};
}

// Element `index` of a word that holds numbers of `bits` bits.
inline int64_t element(uint32_t word, int index, int bits, bool is_signed) {
  return extend(word << (32 - bits * (index + 1)), is_signed) >> (32 - bits);
}

inline constexpr uint32_t upper_half = 0xffff0000;

// ptxas leaves junk in the half of a pair that it has no use for.
inline Taint by_halves(const Taint& taint) {
  const LaneMask low = taint.field(0, 2).lanes(), high = taint.field(2, 2).lanes();
  return {{low, low, high, high}, taint.origin};
}

}  // namespace warpwright::emulator
