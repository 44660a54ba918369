// The forms of mma.sync that add their products one by one, in the order of k: doubles, bits, and
// the integers that tensor_core.hpp has no shape for.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

struct ExactShape {
  int rows;  // It has 8 columns.
  int depth;
  int bits;  // Of an element.
  bool saturates = false;
};

// The sum, with the products of one lane's piece of A and of B added. A piece is a double, or a
// register of narrower elements.
using AddPieces = std::function<uint64_t(uint64_t sum, uint64_t a, uint64_t b)>;

// Takes the operands `d, a, b, c`.
Handler multiply_exactly(Decoder& decoder, const ExactShape& shape, const AddPieces& add);

}  // namespace warpwright::emulator
