#include "emulator/core/kernel.hpp"

#include <fmt/core.h>

#include "asm/syntax/printer.hpp"
#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

using sass::round_up;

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

bool is_variable(const sass::Elf& elf, const sass::ElfSymbol& symbol) {
  if (symbol.type != symbol.object || symbol.section >= elf.sections.size()) return false;
  const uint64_t size = elf.sections[symbol.section].size();
  return symbol.size != 0 && symbol.value <= size && symbol.size <= size - symbol.value;
}

bool reaches_others(const sass::Instruction& instruction) {
  const std::string_view opcode = instruction.opcode.text();
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(instruction.modifiers,
                               [&](const auto& modifier) { return modifier.text() == name; });
  };
  if (opcode == "CALL") return has("ABS");
  if (opcode == "LD" || opcode == "LDG") return has("STRONG") || has("MMIO");
  constexpr std::string_view writers[] = {"ST",   "STG",     "ATOM",     "ATOMG",  "RED",
                                          "REDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED"};
  return std::ranges::count(writers, opcode) != 0;
}

Operation prepare(const sass::Isa& isa, const sass::Instruction& instruction, uint32_t offset) {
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
      .reaches_others = reaches_others(instruction)};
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

const sass::Chip& Kernel::chip() const { return module_.chip(); }

int Kernel::allocated_registers() const { return round_up(image_.registers, 8); }

uint32_t Kernel::static_shared_end() const {
  return round_up(std::max(image_.shared_bytes, chip().shared_base), 16);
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
    operation = &decoded_.emplace_back(prepare(module_.isa(), *instruction, offset));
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
  return lines_.get([this] { return LineTable(module_.cubin().elf, image_); });
}

Module::Module(sass::Cubin cubin, const sass::Chip& chip, GlobalMemory& memory)
    : cubin_(std::move(cubin)), chip_(chip), isa_(sass::Isa::of(cubin_.target)), memory_(memory) {
  const sass::Elf& elf = cubin_.elf;
  for (uint32_t index = 0; index < elf.sections.size(); ++index) {
    const sass::Section& section = elf.sections[index];
    if (section.name.starts_with(".nv.constant")) constants_.emplace(index, section.size());
  }
  // Each variable is an allocation of its own, so that an access beyond it shows.
  for (uint32_t index = 0; index < elf.symbols.size(); ++index) {
    constexpr uint8_t managed = 4;
    const sass::ElfSymbol& symbol = elf.symbols[index];
    if (!is_variable(elf, symbol) || !elf.sections[symbol.section].name.starts_with(".nv.global"))
      continue;
    variables_.try_emplace(index, memory, symbol.size,
                           (symbol.other & managed) != 0 ? Residence::managed : Residence::device);
  }
  initialize();
}

void Module::initialize() {
  const sass::Elf& elf = cubin_.elf;
  const auto load = [&](uint32_t index, Place contents) {
    contents.fill(0, elf.sections[index].size());
    std::ranges::copy(elf.sections[index].data, contents.data);
    relocate(index, contents);
  };
  for (const auto& [section, storage] : constants_) load(section, storage.at(0));
  std::map<uint32_t, Storage> sections;
  for (const auto& [index, variable] : variables_) {
    const sass::ElfSymbol& symbol = elf.symbols[index];
    if (constants_.contains(symbol.section)) continue;
    const auto [section, is_new] =
        sections.try_emplace(symbol.section, elf.sections[symbol.section].size());
    if (is_new) load(symbol.section, section->second.at(0));
    variable.place().copy_from(section->second.at(symbol.value), symbol.size);
  }
}

std::optional<Range> Module::variable(std::string_view name) {
  for (uint32_t index = 0; index < cubin_.elf.symbols.size(); ++index) {
    const sass::ElfSymbol& symbol = cubin_.elf.symbols[index];
    if (symbol.name != name || !is_variable(cubin_.elf, symbol)) continue;
    if (const Storage* bank = constants(symbol.section)) {
      variables_.try_emplace(index, memory_, bank->at(symbol.value), symbol.size);
    }
    if (const auto address = address_of(index)) return Range{*address, symbol.size};
  }
  return std::nullopt;
}

// A function that the cubin leaves undefined is the driver's, such as vprintf.
std::optional<uint64_t> Module::address_of(uint32_t symbol) const {
  if (const auto found = variables_.find(symbol); found != variables_.end()) {
    return found->second.address();
  }
  if (symbol >= cubin_.elf.symbols.size()) return std::nullopt;
  const sass::ElfSymbol& function = cubin_.elf.symbols[symbol];
  if (function.type != function.function || function.section != 0) return std::nullopt;
  return uint64_t{window::system_calls} << 32 | symbol;
}

// Any other relocation than such an address leaves its bytes uninitialized, so that a kernel is
// refused only if it depends on one.
void Module::relocate(uint32_t section, Place contents) {
  for (const sass::Relocation& relocation : sass::relocations_of(cubin_.elf, section)) {
    const uint64_t size = cubin_.elf.sections[section].size();
    if (size < 8 || relocation.offset > size - 8) continue;
    const Place place = contents + relocation.offset;
    const bool is_address = relocation.type == sass::Relocation::address_64 ||
                            relocation.type == generic_address_relocation;
    if (auto address = address_of(relocation.symbol); address && is_address) {
      *address += relocation.addend;
      place.assign(&*address, 8);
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
