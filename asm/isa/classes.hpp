// What probing cannot reveal: each opcode's pipe, latency class, control flow and memory effects.
#pragma once

#include "asm/isa/isa.hpp"

namespace warpwright::sass {

// An opcode that is not described gets the most cautious class: it may wait for and touch anything.
InstructionClass class_of(const Instruction& instruction);

}  // namespace warpwright::sass
