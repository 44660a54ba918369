#include "asm/isa/decode.hpp"

#include <climits>

#include "asm/isa/alias.hpp"
#include "asm/isa/isa.hpp"

namespace warpwright::sass {
namespace {

Register register_in(const RegisterField& field, Bits word) {
  const uint64_t value = field.bits.extract(field.inverted ? ~word : word);
  const bool has_zero = field.file != RegisterFile::barrier && field.bits.width() > 0;
  if (has_zero && value == field.bits.ones()) return Register::zero(field.file);
  return Register::physical(field.file, static_cast<int>(value) + field.bias);
}

int64_t integer_in(const NumberField& field, Bits word) {
  uint64_t value = field.bits.extract(word);
  if (field.is_signed && value > field.bits.ones() / 2) value |= ~field.bits.ones();
  return static_cast<int64_t>((value << field.shift) + field.bias);
}

Operand operand_in(const OperandForm& form, Bits word, uint64_t address) {
  Operand operand{.kind = form.kind, .after_space = form.after_space, .name = form.name};
  for (const RegisterField& field : form.registers) {
    operand.part(field.part) = register_in(field, word);
    operand.reuse |= field.reuse_bit != 0 && (word >> field.reuse_bit & 1) != 0;
  }
  if (form.kind == OperandKind::floating) {
    operand.value = widen(form.value.bits.extract(word), form.value.format);
  } else if (form.kind != OperandKind::reg) {
    operand.bank = integer_in(form.bank, word);
    const uint64_t origin = form.kind == OperandKind::target ? address + instruction_bytes : 0;
    operand.value = static_cast<int64_t>(origin + integer_in(form.value, word));
  }
  return operand;
}

// Adds a name to the first `count`, which are in printing order, and keeps them so.
void insert_in_order(Symbol* names, size_t count, Symbol name,
                     const std::vector<std::pair<Symbol, int>>& ranks) {
  const auto rank = [&](Symbol of) {
    const auto found = std::ranges::find(ranks, of, &std::pair<Symbol, int>::first);
    return found == ranks.end() ? INT_MAX : found->second;
  };
  for (; count > 0 && rank(names[count - 1]) > rank(name); --count) names[count] = names[count - 1];
  names[count] = name;
}

void apply(Mark mark, const Opcode& opcode, Instruction& instruction) {
  if (mark.kind == Mark::Kind::modifier) {
    auto& modifiers = instruction.modifiers;
    if (modifiers.empty()) modifiers.reserve(6);
    modifiers.emplace_back();
    insert_in_order(modifiers.data(), modifiers.size() - 1, mark.name, opcode.modifier_ranks);
    return;
  }
  Operand& operand = instruction.operands.at(mark.operand);
  operand.negate |= mark.kind == Mark::Kind::negate;
  operand.invert |= mark.kind == Mark::Kind::invert;
  operand.absolute |= mark.kind == Mark::Kind::absolute;
  if (mark.kind == Mark::Kind::keyword) operand.name = mark.name;
  if (mark.kind == Mark::Kind::suffix && operand.suffixes.back().empty()) {
    const size_t count = std::ranges::find(operand.suffixes, Symbol()) - operand.suffixes.begin();
    insert_in_order(operand.suffixes.data(), count, mark.name, opcode.suffix_ranks);
  }
}

// An address shows RZ only to carry a suffix, or when it would otherwise be empty.
void drop_silent_base(Operand& operand) {
  const bool is_address =
      operand.kind == OperandKind::memory || operand.kind == OperandKind::constant;
  if (is_address && operand.base && operand.base->is_zero() && operand.suffixes[0].empty() &&
      (operand.uniform || operand.value != 0)) {
    operand.base.reset();
  }
}

}  // namespace

std::optional<Instruction> decode_as(const Form& form, Bits word, uint64_t address) {
  if ((word & form.fixed_mask) != form.fixed) return std::nullopt;
  for (const Choice* choice : form.choices) {
    if (choice->option_in(word) == nullptr) return std::nullopt;
  }

  Instruction instruction{.opcode = form.opcode->name};
  const auto guard = static_cast<int>(word >> guard_bit & 0xf);
  if (form.guard && guard != zero_index(*form.guard)) {
    instruction.guard = {Register::physical(*form.guard, guard % 8), guard >= 8};
  }
  instruction.operands.reserve(form.operands.size());
  for (const OperandForm& operand : form.operands) {
    instruction.operands.push_back(operand_in(operand, word, address));
  }
  for (const Choice* choice : form.choices) {
    for (const Mark& mark : choice->option_in(word)->marks) apply(mark, *form.opcode, instruction);
  }
  for (Operand& operand : instruction.operands) drop_silent_base(operand);
  if (const Symbol alias = alias_of(instruction); !alias.empty()) {
    instruction.modifiers.insert(instruction.modifiers.begin(), alias);
  }
  return instruction;
}

}  // namespace warpwright::sass
