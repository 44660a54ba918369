// From a section of code to a foreign Kernel in which code addresses are labels.
#pragma once

#include "asm/listing/references.hpp"
#include "asm/program.hpp"

namespace warpwright::sass {

// Null for a target without a table.
const Isa* find_isa(std::string_view target);

// Adds to `references` the jump tables, and the reasons if some address could not be followed.
// The first statement is the label CodeNames::name.
Kernel decode_section(const Elf& elf, uint32_t section, const Isa* isa, References& references);

// Changes when an instruction is inserted, removed or moved past one of another opcode.
uint64_t layout_checksum(ByteView code);

}  // namespace warpwright::sass
