// Reads one operand.
#pragma once

#include "asm/syntax/expression.hpp"

namespace warpwright::sass {

class OperandParser {
 public:
  OperandParser(Scanner& scanner, Names& names, const Kernel& kernel)
      : scanner_(scanner), names_(names), kernel_(kernel) {}

  // `index` is its place in the instruction. If that `jumps`, a bare name may be a label.
  Operand operand(size_t index, bool jumps);

  // Reads nothing unless a register, physical or named, comes next.
  std::optional<Register> accept_register();

 private:
  bool accept_value(Operand& operand);
  bool accept_bracketed(Operand& operand, std::string_view name);
  bool accept_float(Operand& operand);
  bool accept_keyword(Operand& operand);
  void read_parameter(Operand& operand, std::string_view name, const Meaning& parameter);
  void read_address(Operand& operand);
  void read_suffixes(Operand& operand);
  void read_set(Operand& operand);
  void read_label(Operand& operand, size_t index, bool jumps);
  Register read_descriptor();
  bool two_brackets_follow();
  ExpressionParser numbers() { return {scanner_, &names_}; }

  Scanner& scanner_;
  Names& names_;
  const Kernel& kernel_;
};

}  // namespace warpwright::sass
