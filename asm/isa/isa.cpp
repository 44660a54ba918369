#include "asm/isa/isa.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "asm/isa/alias.hpp"
#include "asm/isa/classes.hpp"
#include "asm/isa/decode.hpp"
#include "asm/isa/embedded.hpp"
#include "asm/isa/encode.hpp"
#include "asm/isa/explain.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

// Where the control fields lie in a word's high half.
constexpr int stall_bit = 41, stay_bit = 45, write_bit = 46, read_bit = 49, wait_bit = 52;
constexpr uint64_t control_mask =
    (uint64_t{1} << (first_reuse_bit - 64)) - (uint64_t{1} << stall_bit);
constexpr int longest_stall = 15;

Bits to_bits(Word word) { return Bits{word.high} << 64 | word.low; }
Word to_word(Bits bits) { return {static_cast<uint64_t>(bits), static_cast<uint64_t>(bits >> 64)}; }

const Opcode& opcode_of(const Table& table, const Instruction& instruction) {
  const Opcode* opcode = table.find(instruction.opcode);
  if (opcode == nullptr) throw unknown_opcode(table, instruction.opcode);
  return *opcode;
}

Match match_or_throw(const Table& table, const Instruction& instruction,
                     std::optional<uint64_t> address) {
  const Opcode& opcode = opcode_of(table, instruction);
  const Match found = match(opcode, instruction, address);
  if (found.form == nullptr) throw explain(opcode, instruction, found.closest);
  return found;
}

int alignment_of(int width) { return width > 2 ? 4 : width; }

SourceSlot slot_of(const RegisterField& field) {
  if (field.file != RegisterFile::general) return SourceSlot::none;
  if (field.reuse_bit != 0)
    return static_cast<SourceSlot>(std::min(field.reuse_bit - first_reuse_bit, 2));
  if (field.bits.mask() < Bits{1} << 32) return SourceSlot::a;
  return field.bits.mask() < Bits{1} << 64 ? SourceSlot::b : SourceSlot::c;
}

template <typename Visitor>
void for_each_register_access(const Match& found, const Instruction& instruction, Visitor visit) {
  for (int index = 0; const OperandForm& operand : found.form->operands) {
    for (const RegisterField& field : operand.registers) {
      const std::optional<Register>& reg = instruction.operands[index].part(field.part);
      if (!reg || reg->is_zero()) continue;
      if (const int width = field.reads == nullptr ? 0 : field.reads->in(found.word); width > 0) {
        visit(Access{index, field.part, *reg, width, alignment_of(width), false, slot_of(field),
                     field.reuse_bit != 0});
      }
      if (const int width = field.writes == nullptr ? 0 : field.writes->in(found.word); width > 0) {
        visit(Access{index, field.part, *reg, width, alignment_of(width), true});
      }
    }
    ++index;
  }
}

// P2R and R2P move the predicates that their last operand selects, or any when it is a register.
void add_predicate_file(const Instruction& instruction, std::vector<Access>& accesses) {
  static const Symbol predicates("PR"), uniform_predicates("UPR");
  for (int index = 0; const Operand& operand : instruction.operands) {
    if (operand.name == predicates || operand.name == uniform_predicates) {
      const auto file =
          operand.name == predicates ? RegisterFile::predicate : RegisterFile::uniform_predicate;
      const Operand& mask = instruction.operands.back();
      const bool known = mask.kind == OperandKind::integer;
      for (int number = 0; number < zero_index(file); ++number) {
        if (known && (mask.value >> number & 1) == 0) continue;
        const Access read{.operand = index, .first = Register::physical(file, number)};
        if (index != 0 || !known) accesses.push_back(read);
        if (index == 0) accesses.emplace_back(read).write = true;
      }
    }
    ++index;
  }
}

bool is_well_placed(const Access& access) {
  const Register& first = access.first;
  return first.is_named() || (first.index % access.alignment == 0 &&
                              first.index + access.width <= zero_index(first.file));
}

void check_registers(const Match& found, const Instruction& instruction) {
  for_each_register_access(found, instruction, [&](const Access& access) {
    if (is_well_placed(access)) return;
    throw EncodingError(fmt::format("operand {} of {} spans {} registers and cannot start at {}{}",
                                    access.operand + 1, instruction.opcode.text(), access.width,
                                    prefix_of(access.first.file), access.first.index),
                        {fmt::format("start at a multiple of {} that leaves room for all of them",
                                     access.alignment)},
                        access.operand);
  });
}

void check_alias(const Instruction& instruction) {
  for (const Symbol modifier : instruction.modifiers) {
    if (!is_alias(instruction.opcode, modifier) || modifier == alias_of(instruction)) continue;
    throw EncodingError(
        fmt::format("'.{}' does not describe the operands of this IMAD", modifier.text()),
        {"it is only a name for certain operand values; remove it"});
  }
}

// nvdisasm accepts this, but ptxas never emits it, and a kernel that had it stopped with an
// illegal instruction on an H100.
bool negates_both_addends(const Instruction& instruction) {
  static const Symbol add("IADD3"), uniform_add("UIADD3");
  if (instruction.opcode != add && instruction.opcode != uniform_add) return false;
  const auto& operands = instruction.operands;
  const auto first =
      std::find_if(operands.begin() + 1, operands.end(), [&](const Operand& operand) {
        return operand.base && operand.base->file == operands[0].base.value_or(Register()).file;
      });
  return operands.end() - first > 1 && std::all_of(first, first + 2, [](const Operand& operand) {
           return operand.negate || operand.invert;
         });
}

bool is_legal(const Control& control) {
  const auto is_scoreboard = [](int number) {
    return number < Control::scoreboard_count || number == Control::no_scoreboard;
  };
  return control.stall <= longest_stall && is_scoreboard(control.write_scoreboard) &&
         is_scoreboard(control.read_scoreboard) &&
         control.wait_mask >> Control::scoreboard_count == 0;
}

void check(const Match& found, const Instruction& instruction) {
  check_alias(instruction);
  check_registers(found, instruction);
  if (negates_both_addends(instruction)) {
    throw EncodingError("the first two addends cannot both be negated",
                        {"make one of them the third addend"});
  }
  if (!is_legal(instruction.control)) {
    throw EncodingError("a control field is out of range",
                        {"a stall is 0 to 15, and a scoreboard 0 to 5"});
  }
}

}  // namespace

const Isa& Isa::of(std::string_view target) {
  static std::mutex mutex;
  static std::map<std::string_view, Isa> loaded;
  const std::lock_guard lock(mutex);
  std::vector<std::string> known;
  for (const EmbeddedFile& table : embedded_instruction_tables()) {
    // The table of sm_90a serves sm_90 as well, and that of sm_100a serves sm_100f.
    const std::string_view plain = table.stem.substr(0, table.stem.find('a'));
    const bool family =
        plain != table.stem && target.starts_with(plain) && target.substr(plain.size()) == "f";
    if (target == table.stem || target == plain || family)
      return loaded.try_emplace(table.stem, table.text, Chip::of(target)).first->second;
    known.emplace_back(table.stem);
  }
  throw Error(Failure::bad_input, fmt::format("there is no instruction table for '{}'", target),
              {"the targets are " + join(known, ", ")});
}

std::vector<std::string_view> Isa::targets() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& table : embedded_instruction_tables()) names.push_back(table.stem);
  return names;
}

Isa::Isa(std::string_view table_text, const Chip& chip)
    : table_(std::make_unique<Table>(table_text)), chip_(chip) {}

Isa::~Isa() = default;

Word Isa::encode(const Instruction& instruction, uint64_t address) const {
  const Match found = match_or_throw(*table_, instruction, address);
  check(found, instruction);
  if (found.has_named_register) throw EncodingError("a named register has not been allocated");
  return with_control(to_word(found.word), instruction.control);
}

std::optional<Instruction> Isa::decode(Word word, uint64_t address) const {
  const Control control = control_of(word);
  if (!is_legal(control)) return std::nullopt;
  const Bits body = to_bits({word.low, word.high & ~control_mask});
  for (const Form* form : table_->candidates(body)) {
    std::optional<Instruction> instruction = decode_as(*form, body, address);
    if (!instruction) continue;

    // Two words can have one text, which then stands only for the word that encode() picks.
    const Match found = match(*form->opcode, *instruction, address);
    if (found.form == nullptr || found.word != body) continue;
    bool well_placed = true;
    for_each_register_access(found, *instruction,
                             [&](const Access& access) { well_placed &= is_well_placed(access); });
    if (!well_placed || negates_both_addends(*instruction)) return std::nullopt;
    instruction->control = control;
    return instruction;
  }
  return std::nullopt;
}

void Isa::validate(const Instruction& instruction) const {
  check(match_or_throw(*table_, instruction, std::nullopt), instruction);
}

std::vector<Access> Isa::accesses(const Instruction& instruction) const {
  const Match found = match_or_throw(*table_, instruction, std::nullopt);
  std::vector<Access> result;
  result.reserve(instruction.operands.size() + 1);
  if (!instruction.guard.predicate.is_zero())
    result.push_back({.first = instruction.guard.predicate});
  for_each_register_access(found, instruction,
                           [&](const Access& access) { result.push_back(access); });
  const size_t explicit_count = result.size();
  add_predicate_file(instruction, result);
  if (result.size() > explicit_count) std::ranges::stable_sort(result, {}, &Access::operand);
  return result;
}

InstructionClass Isa::classify(const Instruction& instruction) const {
  InstructionClass result = class_of(instruction);
  result.variable_latency |= opcode_of(*table_, instruction).variable_latency;
  return result;
}

Control control_of(Word word) {
  const auto field = [&](int first, int count) {
    return static_cast<uint8_t>(word.high >> first & ((1 << count) - 1));
  };
  return {field(stall_bit, 4), field(stay_bit, 1) == 0, field(write_bit, 3), field(read_bit, 3),
          field(wait_bit, Control::scoreboard_count)};
}

Word with_control(Word word, const Control& control) {
  const uint64_t fields =
      uint64_t{control.stall} << stall_bit | uint64_t{!control.yield} << stay_bit |
      uint64_t{control.write_scoreboard} << write_bit |
      uint64_t{control.read_scoreboard} << read_bit | uint64_t{control.wait_mask} << wait_bit;
  return {word.low, (word.high & ~control_mask) | (fields & control_mask)};
}

}  // namespace warpwright::sass
