#include "emulator/core/kernel.hpp"

#include <fmt/core.h>

#include "asm/syntax/printer.hpp"
#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

using sass::round_up;

sass::Word word_at(const sass::CubinKernel& image, uint32_t offset) {
  sass::Word word;
  std::memcpy(&word, &image.code[offset], sizeof word);
  return word;
}

bool holds_instruction(const sass::CubinKernel& image, uint64_t offset) {
  return offset % sass::instruction_bytes == 0 &&
         offset + sass::instruction_bytes <= image.code.size();
}

sass::Instruction relocated(sass::Instruction instruction, std::optional<uint64_t> value) {
  const auto immediate =
      std::ranges::find_if(instruction.operands, [](const sass::Operand& operand) {
        return operand.kind == sass::OperandKind::integer ||
               operand.kind == sass::OperandKind::target;
      });
  if (!value || immediate == instruction.operands.end()) {
    throw Fault{Kind::unsupported,
                "the instruction needs an address that the emulator cannot supply"};
  }
  *immediate = sass::Operand::integer(*value);
  return instruction;
}

bool reaches_others(const sass::Instruction& instruction) {
  const std::string_view opcode = instruction.opcode.text();
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(instruction.modifiers,
                               [&](const auto& modifier) { return modifier.text() == name; });
  };
  if (opcode == "CALL" && has("ABS")) {  // It may be a system call.
    const sass::Operand& target = instruction.operands.back();
    return target.kind == sass::OperandKind::reg || target.value >> 32 != 0;
  }
  if (opcode == "LD" || opcode == "LDG") return has("STRONG") || has("MMIO");
  constexpr std::string_view writers[] = {"ST",   "STG",     "ATOM",     "ATOMG",  "RED",
                                          "REDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED"};
  return std::ranges::count(writers, opcode) != 0;
}

// `effective` has been relocated, after which the table may be unable to encode it.
Operation prepare(const sass::Isa& isa, const sass::Instruction& instruction,
                  const sass::Instruction& effective, uint32_t offset) {
  const sass::InstructionClass kind = isa.classify(instruction);
  const sass::Traits traits = sass::traits_of(instruction, kind);
  Operation operation{
      .offset = offset,
      .guard = {Slot(instruction.guard.predicate), instruction.guard.invert},
      .dependencies = {.variable_latency = kind.variable_latency,
                       .reads_uniforms_late = traits.reads_uniforms_late,
                       .read_queue = traits.read_queue,
                       .write_queue = traits.write_queue,
                       .read_scoreboard = instruction.control.read_scoreboard,
                       .write_scoreboard = instruction.control.write_scoreboard,
                       .wait_mask = instruction.control.wait_mask},
      .steers = kind.flow != sass::Flow::next || kind.ordered || kind.pipe == sass::Pipe::memory,
      .reaches_others = reaches_others(effective)};
  Dependencies& dependencies = operation.dependencies;
  for (const sass::Access& access : isa.accesses(instruction)) {
    if (access.operand == sass::Access::guard) continue;
    if (access.first.file == sass::RegisterFile::barrier) continue;
    for (int element = 0; element < access.width; ++element) {
      const Slot slot = Slot(access.first) + element;
      (access.write ? dependencies.writes : dependencies.reads).push_back(slot);
      if (slot.is_general()) {
        operation.highest_register = std::max(operation.highest_register, slot.index());
      }
    }
  }
  if (sass::commits_warpgroup(instruction, kind))
    dependencies.write_scoreboard = sass::warpgroup_scoreboard;
  // A generic ATOM sets its predicate, which says whether the space allows it, as it reads.
  dependencies.sets_predicate_early = instruction.opcode.text() == "ATOM";
  operation.handler = bind(effective);
  return operation;
}

}  // namespace

Kernel::Kernel(const Module& module, const sass::CubinKernel& image)
    : module_(module),
      image_(image),
      immediates_(module.immediates(image.section)),
      operations_(image.code.size() / sass::instruction_bytes) {}

const sass::Chip& Kernel::chip() const { return module_.chip(); }

int Kernel::allocated_registers() const { return round_up(image_.registers, 8); }

uint32_t Kernel::static_shared_end() const {
  return round_up(std::max(image_.shared_bytes, chip().shared_base), 16);
}

uint32_t Kernel::local_bytes(uint64_t stack_limit) const {
  // The cubin does not say how deep recursion goes, so calls get the device's whole stack.
  constexpr uint32_t unknown = ~0U;
  constexpr uint64_t most_local_bytes = 512 << 10;
  const uint32_t whole_stack = std::min(stack_limit, most_local_bytes);
  const bool calls = !module_.functions().empty() ||
                     std::ranges::any_of(module_.cubin().elf.symbols, [&](const auto& symbol) {
                       return symbol.section == image_.section && symbol.type == symbol.function &&
                              symbol.value != 0;
                     });
  const uint32_t stack = image_.stack_bytes == unknown ? 0 : image_.stack_bytes;
  return round_up(std::max({image_.frame_bytes, stack, calls ? whole_stack : 0}), 16);
}

uint32_t Kernel::bank_zero_bytes() const {
  return round_up(std::max(image_.parameter_base, chip().parameter_base) + image_.parameter_bytes,
                  16);
}

const Storage* Kernel::bank(int number) const {
  const auto found = image_.constant_banks.find(number);
  return found == image_.constant_banks.end() ? nullptr : module_.constants(found->second);
}

const Operation& Kernel::operation(uint32_t offset) {
  if (!holds_instruction(image_, offset)) {
    throw Fault{"execution has left the kernel's code", {{"end every path with EXIT"}}};
  }
  auto& operation = operations_[offset / sass::instruction_bytes];
  if (operation == nullptr) {
    const std::lock_guard lock(decoding_);
    if (operation != nullptr) return *operation;
    const auto instruction = module_.isa().decode(word_at(image_, offset), offset);
    if (!instruction) {
      throw Fault{Kind::unsupported,
                  fmt::format("unknown instruction: the {} table does not explain this word",
                              module_.cubin().target),
                  {{"nvdisasm shows what it is; docs/isa.md says how to extend the table"}}};
    }
    const auto immediate = immediates_.find(offset);
    const sass::Instruction effective =
        immediate != immediates_.end() ? relocated(*instruction, immediate->second) : *instruction;
    operation = &decoded_.emplace_back(prepare(module_.isa(), *instruction, effective, offset));
  }
  return *operation;
}

std::string Kernel::instruction_text(uint32_t offset) const {
  if (!holds_instruction(image_, offset)) return "";
  const sass::Word word = word_at(image_, offset);
  const auto instruction = module_.isa().decode(word, offset);
  return instruction ? sass::to_string(*instruction)
                     : fmt::format(".raw 0x{:016x}{:016x}", word.high, word.low);
}

const LineTable& Kernel::lines() const {
  return lines_.get([this] {
    LineTable table(module_.cubin().elf, image_);
    for (const auto& [section, start] : module_.functions()) {
      table.append(LineTable(module_.cubin().elf, {.section = section}), start);
    }
    return table;
  });
}

}  // namespace warpwright::emulator
