#include "asm/cubin/cubin.hpp"

#include <fmt/core.h>

#include <charconv>
#include <unordered_map>

#include "asm/cubin/info.hpp"

namespace warpwright::sass {
namespace {

std::array<uint32_t, 3> triple(const InfoRecord& record) {
  return {record.word(0), record.word(1), record.word(2)};
}

void read_parameter(CubinKernel& kernel, const InfoRecord& record) {
  const auto ordinal = load<uint16_t>(record.payload, 4);
  if (ordinal >= kernel.parameters.size()) kernel.parameters.resize(ordinal + 1);
  const bool large = record.attribute == attribute::large_parameter;
  kernel.parameters[ordinal] = {load<uint16_t>(record.payload, 6),
                                large ? record.word(2) & 0xffff : record.word(2) >> 18};
}

void read_attributes(CubinKernel& kernel, const Section& section) {
  const std::vector<InfoRecord> records = read_info(section.data);
  for (const InfoRecord& record : records) {
    switch (record.attribute) {
      case attribute::parameter:
      case attribute::large_parameter:
        read_parameter(kernel, record);
        if (kernel.parameters.size() > records.size()) throw Damaged("a parameter is missing");
        break;
      case attribute::parameter_bank:
        kernel.parameter_base = load<uint16_t>(record.payload, 4);
        kernel.parameter_bytes = load<uint16_t>(record.payload, 6);
        break;
      case attribute::barriers:
        kernel.barriers = record.value;
        break;
      case attribute::max_threads:
        kernel.max_threads = triple(record);
        break;
      case attribute::required_threads:
        kernel.required_threads = triple(record);
        break;
      case attribute::cluster:
        kernel.required_cluster = triple(record);
        break;
      case attribute::reserved_shared_used:
        kernel.uses_reserved_shared = true;
        break;
      case attribute::explicit_cluster:
        kernel.explicit_cluster = true;
        break;
      default:
        break;
    }
  }
  for (const ParameterSlot& slot : kernel.parameters) {
    if (slot.offset + slot.size > kernel.parameter_bytes) {
      throw Damaged("a parameter lies outside the parameters' part of bank 0");
    }
  }
}

std::optional<int> constant_bank(std::string_view section_name) {
  constexpr std::string_view prefix = ".nv.constant";
  if (!section_name.starts_with(prefix)) return std::nullopt;
  int bank = 0;
  const auto read = std::from_chars(section_name.data() + prefix.size(),
                                    section_name.data() + section_name.size(), bank);
  return read.ec == std::errc() && bank >= 0 && bank < 32 ? std::optional(bank) : std::nullopt;
}

class KernelFinder {
 public:
  explicit KernelFinder(Cubin& cubin) : elf_(cubin.elf), kernels_(cubin.kernels) {}

  void find() {
    for (uint32_t index = 0; index < elf_.symbols.size(); ++index) add_kernel(index);
    for (uint32_t index = 0; index < elf_.sections.size(); ++index) attach_section(index);
    for (CubinKernel& kernel : kernels_) {
      kernel.constant_banks.insert(file_banks_.begin(), file_banks_.end());
      const auto bank = kernel.constant_banks.find(0);
      if (kernel.parameter_base == 0 && bank != kernel.constant_banks.end()) {
        kernel.parameter_base = elf_.sections[bank->second].size();  // It has no parameters.
      }
    }
  }

 private:
  void add_kernel(uint32_t symbol_index) {
    const ElfSymbol& symbol = elf_.symbols[symbol_index];
    if (symbol.type != ElfSymbol::function || (symbol.other & ElfSymbol::entry) == 0 ||
        symbol.section == 0) {
      return;
    }
    if (symbol.section >= elf_.sections.size() || !elf_.sections[symbol.section].is_code() ||
        elf_.sections[symbol.section].data.size() % 16 != 0 ||
        !by_section_.emplace(symbol.section, kernels_.size()).second) {
      throw Damaged(fmt::format("the kernel '{}' has no section of code", symbol.name));
    }
    by_symbol_[symbol_index] = kernels_.size();
    const Section& text = elf_.sections[symbol.section];
    // Older cubins keep these two counts in the section's header.
    kernels_.push_back({.name = symbol.name,
                        .section = symbol.section,
                        .code = text.data,
                        .registers = text.info >> 24,
                        .barriers = static_cast<uint32_t>(text.flags >> 20 & 0x1f)});
  }

  void attach_section(uint32_t index) {
    const Section& section = elf_.sections[index];
    const std::optional<int> bank = constant_bank(section.name);
    if (section.info == 0) {
      if (section.type == section_type::info) read_file_attributes(section);
      if (bank) file_banks_[*bank] = index;
      return;
    }
    const auto owner = by_section_.find(section.info);
    if (owner == by_section_.end()) return;
    CubinKernel& kernel = kernels_[owner->second];
    if (section.type == section_type::info) read_attributes(kernel, section);
    if (bank) kernel.constant_banks[*bank] = index;
    if (section.name.starts_with(".nv.shared.")) kernel.shared_bytes = section.size();
    if (section.name.starts_with(debug_section_prefix)) {
      kernel.debug = read_debug_table(section.data, kernel.code);
    }
  }

  void read_file_attributes(const Section& section) {
    for (const InfoRecord& record : read_info(section.data)) {
      const auto owner =
          record.word_count() == 2 ? by_symbol_.find(record.word(0)) : by_symbol_.end();
      if (owner == by_symbol_.end()) continue;
      CubinKernel& kernel = kernels_[owner->second];
      if (record.attribute == attribute::register_count) kernel.registers = record.word(1);
      if (record.attribute == attribute::frame_size) kernel.frame_bytes = record.word(1);
      if (record.attribute == attribute::min_stack_size) kernel.stack_bytes = record.word(1);
    }
  }

  const Elf& elf_;
  std::vector<CubinKernel>& kernels_;
  std::unordered_map<uint32_t, size_t> by_section_;
  std::unordered_map<uint32_t, size_t> by_symbol_;
  std::map<int, uint32_t> file_banks_;
};

}  // namespace

const CubinKernel* Cubin::find_kernel(std::string_view name) const {
  for (const CubinKernel& kernel : kernels) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

Cubin read_cubin(ByteView file, const std::string& name) {
  Cubin cubin{.elf = read_elf(file, name)};
  reporting_damage(name, [&] {
    cubin.target = target_of(cubin.elf);
    KernelFinder(cubin).find();
  });
  return cubin;
}

std::string target_of(const Elf& elf) {
  if (elf.abi_version < 8) {
    return fmt::format("sm_{}{}", elf.flags & 0xff, (elf.flags & 0x800) != 0 ? "a" : "");
  }
  bool accelerated = (elf.flags & 0x8) != 0;  // Before CUDA 13.
  if (const Section* compatibility = elf.find_section(".nv.compat")) {
    for (const InfoRecord& record : read_info(compatibility->data)) {
      if (record.attribute == attribute::accelerator_target) accelerated = record.value == 1;
    }
  }
  return fmt::format("sm_{}{}", elf.flags >> 8 & 0xff, accelerated ? "a" : "");
}

std::vector<Relocation> relocations_of(const Elf& elf, uint32_t section) {
  std::vector<Relocation> all;
  for (const Section& table : elf.sections) {
    if (!table.is_relocations() || table.info != section) continue;
    const std::vector<Relocation> some = read_relocations(table);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace warpwright::sass
