#include "asm/encode.hpp"

#include <fmt/core.h>

namespace warpwright::sass {
namespace {

constexpr Control closing_control{.stall = 0, .yield = true};
constexpr Word nop{0x7918, 0x000fc00000000000};  // The same on every target.
constexpr int barrier_count = 16;

template <class Action>
auto at_place(const Kernel& kernel, const Statement& statement, Action action) {
  try {
    return action();
  } catch (const EncodingError& error) {
    throw Error(kernel.locate(statement.place), error.message, error.notes);
  }
}

std::vector<int64_t> label_addresses(const Kernel& kernel) {
  std::vector<int64_t> addresses(kernel.labels.size(), -1);
  int64_t address = 0;
  for (const Statement& statement : kernel.statements) {
    const int32_t name = statement.is_label() ? statement.label : statement.tag;
    if (name >= 0) addresses[name] = address;
    if (!statement.is_label()) address += instruction_bytes;
  }
  return addresses;
}

Word encode_instruction(const Instruction& instruction, const std::vector<int64_t>& labels,
                        uint64_t address, const Isa& isa) {
  const auto has_label = [](const Operand& operand) { return operand.label >= 0; };
  if (std::ranges::none_of(instruction.operands, has_label))
    return isa.encode(instruction, address);

  Instruction resolved = instruction;
  for (Operand& operand : resolved.operands) {
    if (!has_label(operand)) continue;
    operand.value += labels[operand.label];
    if (adds_to_program_counter(instruction)) operand.value -= address + instruction_bytes;
  }
  return isa.encode(resolved, address);
}

const Operand* direct_target(const Instruction& instruction, const Isa& isa) {
  static const Symbol reconverge("BSSY");
  if (instruction.operands.empty() || instruction.operands.back().after_space) return nullptr;
  const Flow flow = isa.classify(instruction).flow;
  const bool direct = flow == Flow::branch || instruction.opcode == reconverge ||
                      (flow == Flow::call && instruction.has("REL"));
  return direct ? &instruction.operands.back() : nullptr;
}

int registers_named(const Instruction& instruction, const Isa& isa) {
  int count = 0;
  for (const Access& access : isa.accesses(instruction)) {
    if (access.first.file != RegisterFile::general) continue;
    count = std::max(count, access.first.index + access.width);
  }
  return count;
}

int barriers_named(const Instruction& instruction) {
  if (instruction.operands.empty()) return 1;
  const Operand& barrier = instruction.operands.front();
  if (barrier.kind != OperandKind::integer) return barrier_count;
  return static_cast<int>(std::clamp<int64_t>(barrier.value, 0, barrier_count - 1)) + 1;
}

}  // namespace

bool adds_to_program_counter(const Instruction& instruction) {
  static const Symbol brx("BRX");
  static const Symbol brxu("BRXU");
  return instruction.opcode == brx || instruction.opcode == brxu;
}

void validate(const Kernel& kernel, const Isa& isa) {
  std::vector<bool> placed(kernel.labels.size());
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) placed[statement.label] = true;
  }
  for (const Statement& statement : kernel.statements) {
    if (statement.kind != Statement::Kind::instruction) continue;
    at_place(kernel, statement, [&] {
      isa.validate(statement.instruction);
      const Operand* target = direct_target(statement.instruction, isa);
      if (target != nullptr &&
          (target->label < 0 || !placed[target->label] || target->value != 0)) {
        throw EncodingError("this target must be a plain label, because instructions may move");
      }
    });
  }
}

EncodedKernel encode(const Kernel& kernel, const Isa* isa) {
  EncodedKernel encoded{.addresses = label_addresses(kernel)};
  encoded.code.reserve(kernel.statements.size() * instruction_bytes);
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) continue;
    append(encoded.code, at_place(kernel, statement, [&] {
             if (statement.kind == Statement::Kind::raw) {
               return with_control(statement.raw, statement.instruction.control);
             }
             if (isa == nullptr) throw EncodingError("this target has no table, only .raw words");
             return encode_instruction(statement.instruction, encoded.addresses,
                                       encoded.code.size(), *isa);
           }));
  }
  return encoded;
}

void pad_with_nops(Bytes& code, uint64_t size) {
  while (code.size() < size) append(code, nop);
}

void append_closing(Bytes& code, const Isa& isa) {
  const Operand here{.kind = OperandKind::target, .value = static_cast<int64_t>(code.size())};
  append(code, isa.encode({.opcode = Symbol("BRA"), .operands = {here}, .control = closing_control},
                          code.size()));
  pad_with_nops(code, round_up(code.size() + 128, 128));
}

Resources measure(const Kernel& kernel, const Isa& isa) {
  static const Symbol exit("EXIT");
  static const Symbol barrier("BAR");
  static const Symbol reconfigure("USETMAXREG");
  Resources needs;
  uint32_t address = 0;
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) continue;
    address += instruction_bytes;
    if (statement.kind == Statement::Kind::raw) continue;
    const Instruction& instruction = statement.instruction;
    needs.registers =
        std::max(needs.registers,
                 at_place(kernel, statement, [&] { return registers_named(instruction, isa); }));
    if (instruction.opcode == exit) needs.exits.push_back(address - instruction_bytes);
    if (instruction.opcode == barrier) {
      needs.barriers = std::max(needs.barriers, barriers_named(instruction));
    }
    if (instruction.opcode == reconfigure && !instruction.operands.empty()) {
      needs.reconfigured_registers = std::max(needs.reconfigured_registers,
                                              static_cast<int>(instruction.operands.back().value));
    }
  }
  // A raw word may use a pinned register that no instruction mentions.
  for (const Variable& variable : kernel.variables) {
    if (variable.file != RegisterFile::general || !variable.pin) continue;
    needs.registers = std::max(needs.registers, *variable.pin + variable.count);
  }
  needs.registers += hidden_registers;
  return needs;
}

void require_registers_fit(const Kernel& kernel, int registers, int threads, const Chip& chip) {
  const int most = chip.registers_by_warps((threads + 31) / 32);
  if (registers <= most) return;
  throw Error(
      kernel.locate(kernel.place),
      fmt::format("'{}' needs {} registers, but {} can have at most {}", kernel.name, registers,
                  most == chip.registers_per_thread ? "a thread"
                                                    : fmt::format("each of {} threads", threads),
                  most),
      {fmt::format("the count includes two hidden ones, so stay below R{}",
                   most - hidden_registers)});
}

}  // namespace warpwright::sass
