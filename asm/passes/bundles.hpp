// What constrains and steers the choice of registers for a kernel's values.
#pragma once

#include <vector>

#include "asm/passes/liveness.hpp"

namespace warpwright::sass {

// Values of one variable that wide operands tie together. Each lies at base + its element.
struct Bundle {
  std::vector<int> values;
  RegisterFile file = RegisterFile::general;
  int lowest = 0;  // Elements.
  int highest = 0;
  int alignment = 1;  // base + aligned_element is a multiple of this.
  int aligned_element = 0;
  int length = 0;  // Positions that its values cover, summed.
};

// Of named values only. Throws Error when operands ask for alignments that exclude each other.
std::vector<Bundle> find_bundles(const Code& code, const Liveness& liveness);

// Another value that is fetched in the same cycle, and what sharing a bank with it would cost.
struct Rival {
  int value = 0;
  double cycles = 0;
};

// By value. Operands that the reuse cache will supply have no rivals.
std::vector<std::vector<Rival>> find_rivals(const Code& code, const Liveness& liveness);

}  // namespace warpwright::sass
