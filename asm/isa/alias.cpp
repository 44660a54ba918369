#include "asm/isa/alias.hpp"

namespace warpwright::sass {
namespace {

struct Names {
  Symbol multiply_add{"IMAD"}, unsigned_type{"U32"}, move{"MOV"}, shift{"SHL"}, add{"IADD"};
};

const Names& names() {
  static const Names instance;
  return instance;
}

bool is_zero_register(const Operand& operand) {
  return operand.kind == OperandKind::reg && operand.base && operand.base->is_zero();
}

bool is_uniform_register(const Operand& operand) {
  return operand.base && operand.base->file == RegisterFile::uniform;
}

}  // namespace

bool is_alias(Symbol opcode, Symbol modifier) {
  const Names& name = names();
  return opcode == name.multiply_add &&
         (modifier == name.move || modifier == name.shift || modifier == name.add);
}

Symbol alias_of(const Instruction& instruction) {
  const Names& name = names();
  if (instruction.opcode != name.multiply_add || instruction.operands.size() != 4) return {};
  for (const Symbol modifier : instruction.modifiers) {
    if (modifier != name.unsigned_type && !is_alias(instruction.opcode, modifier)) return {};
  }
  const Operand& a = instruction.operands[1];
  const Operand& b = instruction.operands[2];
  const Operand& c = instruction.operands[3];
  if (is_uniform_register(b) || is_uniform_register(c)) return {};
  if (is_zero_register(a) || is_zero_register(b)) return name.move;
  if (b.kind != OperandKind::integer) return {};
  if (b.value == 0) return name.move;
  if (b.value == 1) return is_zero_register(c) ? name.move : name.add;
  // nvdisasm makes an exception of a shift by 16.
  const bool shifts = b.value > 0 && std::has_single_bit<uint64_t>(b.value) && b.value != 0x10000;
  return shifts && is_zero_register(c) ? name.shift : Symbol();
}

}  // namespace warpwright::sass
