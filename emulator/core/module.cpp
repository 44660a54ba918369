// Loads a cubin as the driver does: places its variables and functions, and fills in addresses.
#include <fmt/core.h>

#include <algorithm>

#include "emulator/core/kernel.hpp"

namespace warpwright::emulator {
namespace {

// Types of relocation. Those of code are to an instruction's immediate.
constexpr uint32_t generic_address = 4, function_pointer = 35;
constexpr uint32_t low_words[] = {56, 62}, high_words[] = {57, 63}, call_targets[] = {58, 75};

bool is_variable(const sass::Elf& elf, const sass::ElfSymbol& symbol) {
  if (symbol.type != symbol.object || symbol.section >= elf.sections.size()) return false;
  const uint64_t size = elf.sections[symbol.section].size();
  return symbol.size != 0 && symbol.value <= size && symbol.size <= size - symbol.value;
}

}  // namespace

Module::Module(sass::Cubin cubin, const sass::Chip& chip, GlobalMemory& memory)
    : cubin_(std::move(cubin)), chip_(chip), isa_(sass::Isa::of(cubin_.target)), memory_(memory) {
  const sass::Elf& elf = cubin_.elf;
  for (uint32_t index = 0; index < elf.sections.size(); ++index) {
    const sass::Section& section = elf.sections[index];
    if (section.name.starts_with(".nv.constant")) constants_.emplace(index, section.size());
  }
  // -G and -rdc=true leave functions in sections of their own. They follow the longest kernel, so
  // that a pointer to one means the same in every kernel.
  uint64_t end = 0;
  for (const sass::CubinKernel& kernel : cubin_.kernels) end = std::max(end, kernel.code.size());
  for (uint32_t index = 0; index < elf.sections.size(); ++index) {
    const bool is_kernel =
        std::ranges::count(cubin_.kernels, index, &sass::CubinKernel::section) != 0;
    if (!elf.sections[index].is_code() || is_kernel) continue;
    functions_[index] = end;
    end += sass::round_up(elf.sections[index].data.size(), sass::instruction_bytes);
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
    const auto found = variables_.find(index);
    if (found != variables_.end()) return Range{found->second.address(), symbol.size};
  }
  return std::nullopt;
}

std::optional<uint64_t> Module::address_of(uint32_t index) const {
  if (index >= cubin_.elf.symbols.size()) return std::nullopt;
  const sass::ElfSymbol& symbol = cubin_.elf.symbols[index];
  if (constants_.contains(symbol.section)) return uint64_t{window::constants} << 32 | symbol.value;
  if (const auto found = variables_.find(index); found != variables_.end()) {
    return found->second.address();
  }
  if (symbol.type != symbol.function) return std::nullopt;
  // A function that the cubin leaves undefined is the driver's, such as vprintf.
  if (symbol.section == 0) return uint64_t{window::system_calls} << 32 | index;
  const auto function = functions_.find(symbol.section);
  return (function != functions_.end() ? function->second : 0) + symbol.value;
}

Immediates Module::immediates(uint32_t kernel_section) const {
  Immediates values;
  std::map<uint32_t, uint32_t> starts = functions_;
  starts[kernel_section] = 0;
  for (const auto& [section, start] : starts) {
    for (const sass::Relocation& relocation : sass::relocations_of(cubin_.elf, section)) {
      const auto is_among = [&](const auto& types) {
        return std::ranges::count(types, relocation.type) != 0;
      };
      if (!is_among(low_words) && !is_among(high_words) && !is_among(call_targets)) continue;
      auto& value = values[start + relocation.offset] = address_of(relocation.symbol);
      if (!value) continue;
      *value += relocation.addend;
      if (is_among(high_words)) *value >>= 32;
      if (is_among(low_words)) *value &= UINT32_MAX;
    }
  }
  return values;
}

// Any other relocation than such an address leaves its bytes uninitialized, so that a kernel is
// refused only if it depends on one.
void Module::relocate(uint32_t section, Place contents) {
  for (const sass::Relocation& relocation : sass::relocations_of(cubin_.elf, section)) {
    const uint64_t size = cubin_.elf.sections[section].size();
    if (size < 8 || relocation.offset > size - 8) continue;
    const Place place = contents + relocation.offset;
    const bool is_address = relocation.type == sass::Relocation::address_64 ||
                            relocation.type == generic_address ||
                            relocation.type == function_pointer;
    if (auto address = address_of(relocation.symbol); address && is_address) {
      *address += relocation.addend;
      place.assign(&*address, 8);
    } else {
      std::memset(place.defined, 0, 8);
    }
  }
}

Kernel& Module::kernel(const std::string& name) {
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  const auto image = std::ranges::find(cubin_.kernels, name, &sass::CubinKernel::name);
  if (image != cubin_.kernels.end()) {
    for (const auto& [section, start] : functions_) {
      const sass::Bytes& code = cubin_.elf.sections[section].data;
      image->code.resize(start);
      image->code.insert(image->code.end(), code.begin(), code.end());
    }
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
