// Reads the labels, instructions and raw words of one kernel.
#pragma once

#include "asm/syntax/operand_parser.hpp"

namespace warpwright::sass {

class StatementParser {
 public:
  StatementParser(Scanner& scanner, Names& names, Kernel& kernel)
      : scanner_(scanner), names_(names), kernel_(kernel), operands_(scanner, names, kernel) {}

  // Appends one to the kernel. Returns false, having read nothing, at a directive other than .raw.
  bool accept_statement(int32_t ordered_region = Statement::unordered);
  void add_label(std::string_view name, const Place& where);

 private:
  struct Mnemonic {
    Symbol opcode;
    std::vector<Symbol> modifiers;
    bool jumps = false;
    bool omits_comma = false;
  };

  void read_control(Statement& statement);
  void read_control_field(Statement& statement);
  uint8_t read_scoreboard();
  void read_raw(Statement& statement);
  void read_guard(Guard& guard);
  void read_instruction(Statement& statement);
  const Mnemonic& read_mnemonic();

  Scanner& scanner_;
  Names& names_;
  Kernel& kernel_;
  OperandParser operands_;
  std::unordered_map<std::string_view, Mnemonic> mnemonics_;
  std::vector<Operand> scratch_;
};

}  // namespace warpwright::sass
