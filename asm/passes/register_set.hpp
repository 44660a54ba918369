// The physical registers of all four files, numbered in one range.
#pragma once

#include <bitset>

#include "asm/isa/instruction.hpp"

namespace warpwright::sass {

inline constexpr int uniform_cells = 80;  // sm_100 and later have that many; the others, 63.
inline constexpr int cell_count = 256 + uniform_cells + 16;

using RegisterSet = std::bitset<cell_count>;

constexpr int first_cell(RegisterFile file) {
  constexpr int firsts[] = {0, 256, 256 + uniform_cells, 256 + uniform_cells + 8, cell_count};
  return firsts[static_cast<int>(file)];
}

constexpr int cell_of(Register reg) { return first_cell(reg.file) + reg.index; }

constexpr Register register_at(int cell) {
  auto file = RegisterFile::uniform_predicate;
  while (cell < first_cell(file)) file = static_cast<RegisterFile>(static_cast<int>(file) - 1);
  return Register::physical(file, cell - first_cell(file));
}

inline bool overlap(const RegisterSet& a, const RegisterSet& b) { return (a & b).any(); }

// The set must not be empty.
inline Register first_register(const RegisterSet& set) {
  int cell = 0;
  while (!set[cell]) ++cell;
  return register_at(cell);
}

// General registers alternate between two banks, each of which gives one operand a cycle.
inline constexpr int bank_count = 2;
constexpr int bank_of(int number) { return number % bank_count; }

}  // namespace warpwright::sass
