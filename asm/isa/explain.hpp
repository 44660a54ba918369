// Says why an instruction has no encoding, and what would have one.
#pragma once

#include "asm/isa/encode.hpp"
#include "asm/isa/isa.hpp"

namespace warpwright::sass {

EncodingError unknown_opcode(const Table& table, Symbol name);

EncodingError explain(const Opcode& opcode, const Instruction& instruction,
                      const Mismatch& mismatch);

// "R", "UR", "P", "UP" or "B".
std::string_view prefix_of(RegisterFile file);

}  // namespace warpwright::sass
