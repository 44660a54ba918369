// Reads an instruction table, and finds forms by name or by word.
#pragma once

#include <deque>
#include <string_view>
#include <unordered_map>

#include "asm/isa/form.hpp"

namespace warpwright::sass {

class Table {
 public:
  // Throws Error, with the line, for text that is not a table.
  explicit Table(std::string_view text);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const Opcode* find(Symbol name) const;
  const std::deque<Opcode>& opcodes() const { return opcodes_; }

  // The forms with this word's low 12 bits. Those that leave out an optional operand come first.
  const std::vector<const Form*>& candidates(Bits word) const {
    return by_low_bits_[static_cast<size_t>(word) % by_low_bits_.size()];
  }

 private:
  class Reader;

  std::deque<Choice> choices_;
  std::deque<Width> widths_;
  std::deque<Form> forms_;
  std::deque<Opcode> opcodes_;
  std::unordered_map<Symbol, const Opcode*> by_name_;
  std::array<std::vector<const Form*>, 4096> by_low_bits_;
};

// A hash of the operands' kinds and register files. An instruction can only match an equal one.
uint64_t shape_of(const std::vector<Operand>& operands);

// An operand of this form, with zero for every register and number.
Operand blank_operand(const OperandForm& form);

}  // namespace warpwright::sass
