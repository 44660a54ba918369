// The code offsets in DWARF line tables, which -lineinfo and Triton put into a cubin.
#pragma once

#include <functional>

#include "asm/cubin/elf.hpp"

namespace warpwright::sass {

bool is_line_table(const Section& section);

// Gives the new offset of a row, from its section of code and its old offset. It must keep the
// order.
using MoveRow = std::function<uint64_t(uint32_t code_section, uint64_t offset)>;

// Calls `visit` with each row's section of code and offset. Throws Damaged at what it cannot
// follow.
void for_each_row(const Elf& elf, uint32_t table,
                  const std::function<void(uint32_t code_section, uint64_t offset)>& visit);

// Writes the table and its relocations anew. Only the steps between moved rows change.
void move_rows(Elf& elf, uint32_t table, const MoveRow& move);

}  // namespace warpwright::sass
