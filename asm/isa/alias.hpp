// IMAD.MOV, IMAD.SHL and IMAD.IADD: not bits of the word, but names for certain operand values.
#pragma once

#include "asm/isa/instruction.hpp"

namespace warpwright::sass {

bool is_alias(Symbol opcode, Symbol modifier);

// The alias that nvdisasm prints as this instruction's first modifier, or the empty name.
Symbol alias_of(const Instruction& instruction);

}  // namespace warpwright::sass
