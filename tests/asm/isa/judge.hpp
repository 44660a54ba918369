// Helpers of the instruction set's tests: text in, and nvdisasm's opinion of words.
#pragma once

#include <string>
#include <vector>

#include "asm/isa/isa.hpp"

namespace warpwright::sass {

Instruction parse_instruction(const std::string& text);

std::string hex_of(Word word);

struct Verdict {
  std::vector<std::string> illegal;    // Instructions that nvdisasm refuses.
  std::vector<std::string> wrong;      // Those whose text, ours or nvdisasm's, is not their word's.
  std::vector<std::string> respelled;  // Those whose two texts differ, but mean the same.
};

// Every word must be decodable. Compares its text with nvdisasm's, and assembles that text again.
Verdict judge(std::string_view target, const std::vector<Word>& words);

}  // namespace warpwright::sass
