#include "emulator/core/kernel.hpp"

#include <fmt/core.h>

#include "asm/isa/isa.hpp"
#include "asm/syntax/printer.hpp"
#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

using sass::round_up;

constexpr std::string_view target = "sm_90a";
constexpr uint32_t generic_address_relocation = 4;

sass::Word word_at(const sass::CubinKernel& image, uint32_t offset) {
  sass::Word word;
  std::memcpy(&word, &image.code[offset], sizeof word);
  return word;
}

bool holds_instruction(const sass::CubinKernel& image, uint64_t offset) {
  return offset % sass::instruction_bytes == 0 &&
         offset + sass::instruction_bytes <= image.code.size();
}

Operation prepare(const sass::Instruction& instruction, uint32_t offset) {
  const sass::Isa& isa = sass::Isa::of(target);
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
      .steers = kind.flow != sass::Flow::next || kind.ordered || kind.pipe == sass::Pipe::memory};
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
  operation.handler = bind(instruction);
  return operation;
}

}  // namespace

Kernel::Kernel(const Module& module, const sass::CubinKernel& image)
    : module_(module), image_(image), operations_(image.code.size() / sass::instruction_bytes) {}

int Kernel::allocated_registers() const { return round_up(image_.registers, 8); }

uint32_t Kernel::static_shared_end() const {
  return round_up(std::max(image_.shared_bytes, reserved_shared_bytes), 16);
}

uint32_t Kernel::local_bytes() const {
  // The cubin does not say how deep recursion goes, so calls get the driver's default stack.
  constexpr uint32_t default_stack = 1024, unknown = ~0U;
  const bool calls = std::ranges::any_of(module_.cubin().elf.symbols, [&](const auto& symbol) {
    return symbol.section == image_.section && symbol.type == symbol.function && symbol.value != 0;
  });
  const uint32_t stack = image_.stack_bytes == unknown ? 0 : image_.stack_bytes;
  return round_up(std::max({image_.frame_bytes, stack, calls ? default_stack : 0}), 16);
}

uint32_t Kernel::bank_zero_bytes() const {
  constexpr uint32_t driver_bytes = 0x210;
  return round_up(std::max(image_.parameter_base, driver_bytes) + image_.parameter_bytes, 16);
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
  if (!operation) {
    const auto instruction = sass::Isa::of(target).decode(word_at(image_, offset), offset);
    if (!instruction) {
      throw Fault{"unknown instruction: the sm_90a table does not explain this word",
                  {{"nvdisasm shows what it is; docs/isa.md says how to extend the table"}}};
    }
    operation = std::make_unique<Operation>(prepare(*instruction, offset));
  }
  return *operation;
}

std::string Kernel::describe(uint32_t offset) const {
  if (!holds_instruction(image_, offset)) return fmt::format("{:#x}", offset);
  const sass::Word word = word_at(image_, offset);
  const auto instruction = sass::Isa::of(target).decode(word, offset);
  const std::string text = instruction ? sass::to_string(*instruction)
                                       : fmt::format(".raw 0x{:016x}{:016x}", word.high, word.low);
  const SourceLocation where = image_.debug.location(offset);
  return fmt::format("{:#x} `{}`{}", offset, text,
                     where.file.empty() ? "" : " (" + to_string(where) + ")");
}

Module::Module(sass::Cubin cubin, GlobalMemory& memory)
    : cubin_(std::move(cubin)), memory_(memory) {
  if (cubin_.target != target && cubin_.target != "sm_90") {
    throw Error(Failure::bad_input,
                fmt::format("the emulator cannot run code for {}", cubin_.target),
                {"build the kernel for sm_90 or sm_90a"});
  }
  std::map<uint32_t, Place> loaded;
  for (uint32_t index = 0; index < cubin_.elf.sections.size(); ++index) {
    const sass::Section& section = cubin_.elf.sections[index];
    if (section.name.starts_with(".nv.global")) {
      variables_[index] = memory.allocate(section.size());
      loaded[index] = memory.at(variables_[index], section.size());
    } else if (section.name.starts_with(".nv.constant")) {
      loaded[index] = constants_.emplace(index, Storage(section.size())).first->second.at(0);
    }
  }
  for (const auto& [index, contents] : loaded) {
    const sass::Section& section = cubin_.elf.sections[index];
    contents.fill(0, section.size());
    std::ranges::copy(section.data, contents.data);
    relocate(index, contents);
  }
}

Module::~Module() {
  for (const auto& [section, address] : variables_) memory_.release(address);
}

// Gives the addresses of variables. Any other relocation leaves its bytes uninitialized, so that a
// kernel is refused only if it depends on one.
void Module::relocate(uint32_t section, Place contents) {
  for (const sass::Relocation& relocation : sass::relocations_of(cubin_.elf, section)) {
    const uint64_t size = cubin_.elf.sections[section].size();
    if (size < 8 || relocation.offset > size - 8) continue;
    if (relocation.symbol >= cubin_.elf.symbols.size()) continue;
    const auto& symbol = cubin_.elf.symbols[relocation.symbol];
    const auto variables = variables_.find(symbol.section);
    const Place place = contents + relocation.offset;
    const bool is_address = relocation.type == sass::Relocation::address_64 ||
                            relocation.type == generic_address_relocation;
    if (is_address && variables != variables_.end()) {
      const uint64_t address = variables->second + symbol.value + relocation.addend;
      place.assign(&address, 8);
    } else {
      std::memset(place.defined, 0, 8);
    }
  }
}

Kernel& Module::kernel(const std::string& name) {
  if (const sass::CubinKernel* image = cubin_.find_kernel(name)) {
    return kernels_.try_emplace(name, *this, *image).first->second;
  }
  std::string names;
  for (const sass::CubinKernel& kernel : cubin_.kernels) names += " " + kernel.name;
  throw Error(Failure::bad_input, fmt::format("there is no kernel named '{}'", name),
              {"the cubin has:" + names});
}

const Storage* Module::constants(uint32_t section) const {
  const auto found = constants_.find(section);
  return found == constants_.end() ? nullptr : &found->second;
}

}  // namespace warpwright::emulator
