// The source lines of a kernel's instructions.
#pragma once

#include <map>
#include <vector>

#include "asm/cubin/cubin.hpp"

namespace warpwright::emulator {

// A line, and then the calls that it was inlined at, from the innermost outwards.
using Frames = std::vector<SourceLocation>;

class LineTable {
 public:
  // From our assembler's table, or from the DWARF that -lineinfo leaves in .debug_line. Damaged
  // DWARF gives the lines that precede the damage.
  LineTable(const sass::Elf& elf, const sass::CubinKernel& kernel);

  // Adds the lines of a function whose code starts at `start`, after all that is here.
  void append(const LineTable& function, uint64_t start) {
    for (const auto& [offset, frames] : function.rows_) rows_[start + offset] = frames;
  }

  // Frames in the toolkit's headers are left out if there are others, so that a call of atomicAdd
  // is placed at its caller. Empty if the line is unknown.
  const Frames& at(uint32_t offset) const { return std::prev(rows_.upper_bound(offset))->second; }

 private:
  std::map<uint64_t, Frames> rows_{{0, {}}};  // Each holds from its offset to the next.
};

}  // namespace warpwright::emulator
