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

// How a register divides into numbers, by the modifier of VIADD, VIMNMX and their kin.
struct Packing {
  explicit Packing(Decoder& decoder) {
    const int type =
        decoder.choose({"U32", "S32", "U16x2", "S16x2", "U8x4", "S8x4"}, decoder.take("16x2") ? 2
                                                                         : decoder.take("32") ? 0
                                                                                              : 1);
    bits = 32 >> type / 2;
    is_signed = type % 2 == 1;
  }

  // The word whose number i is the low bits of function(number i of each word).
  template <typename Function, typename... Inputs>
  uint32_t map(Function function, Inputs... words) const {
    uint32_t result = 0;
    for (int index = 0; index < 32 / bits; ++index) {
      const auto number =
          static_cast<uint32_t>(function(element(words, index, bits, is_signed)...));
      result |= number << (32 - bits) >> (32 - bits * (index + 1));
    }
    return result;
  }

  // ptxas leaves junk in the numbers that it has no use for.
  Taint confine(const Taint& taint) const {
    Taint confined{.origin = taint.origin};
    const int bytes = bits / 8;
    for (int byte = 0; byte < 4; ++byte) {
      confined.bytes[byte] = taint.field(byte / bytes * bytes, bytes).lanes();
    }
    return confined;
  }

  int bits;
  bool is_signed;
};

}  // namespace warpwright::emulator
