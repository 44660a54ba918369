// From a word to the instruction that nvdisasm would print for it.
#pragma once

#include "asm/isa/table.hpp"

namespace warpwright::sass {

// Nothing unless the word is of this form. Leaves the control fields at their defaults.
std::optional<Instruction> decode_as(const Form& form, Bits word, uint64_t address);

}  // namespace warpwright::sass
