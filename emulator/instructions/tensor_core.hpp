// One warp's share of a matrix instruction: 16 rows of D = A * B + C, rounded as the chip does it.
#pragma once

#include <bitset>

#include "emulator/instructions/number.hpp"

namespace warpwright::emulator {

inline constexpr int product_rows = 16, most_columns = 256, most_depth = 32;

struct ElementType {
  int bytes;
  std::optional<Format> format;  // Nothing for integers.
  bool is_signed = true;
};

// The rows of A, or the columns of B.
struct Factor {
  Factor(ElementType type, int count, int depth) : type(type), count(count), depth(depth) {}

  // From the fragments of mma.sync, where a register holds 4 bytes of each of 8 rows or columns.
  void load(Step& step, Slot first);

  ElementType type;
  int count;
  int depth;
  bool negated = false;
  std::array<std::array<uint32_t, most_columns>, most_depth> bits;  // By k, then row or column.
  std::bitset<most_columns> tainted;
};

struct Accumulator {
  Slot d;
  Slot c;
  bool half = false;       // f16 in place of f32.
  bool saturates = false;  // For integers.
};

void multiply(Step& step, const Factor& a, const Factor& b, const Accumulator& accumulator);

}  // namespace warpwright::emulator
