// DWARF's unsigned numbers: seven bits a byte, with the top bit set on all but the last.
#pragma once

#include "asm/cubin/bytes.hpp"

namespace warpwright::sass {

// Moves `offset` past the number.
inline uint64_t read_leb128(ByteView bytes, uint64_t& offset) {
  uint64_t number = 0;
  for (int shift = 0;; shift = std::min(shift + 7, 63)) {
    const auto byte = load<uint8_t>(bytes, offset++);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
}

inline void append_leb128(Bytes& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(0x80 | (number & 0x7f));
  bytes.push_back(number);
}

}  // namespace warpwright::sass
