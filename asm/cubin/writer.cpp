#include "asm/cubin/writer.hpp"

#include <elf.h>

#include "asm/cubin/info.hpp"
#include "asm/isa/chip.hpp"

// The sections, symbols and records are those of ptxas 13.0, less the ones for debuggers.

namespace warpwright::sass {
namespace {

using Format = InfoRecord::Format;
namespace flag = section_flag;

constexpr uint32_t api_version = 130;
constexpr uint8_t workaround_2861232 = 0x35;            // An attribute.
constexpr uint32_t relocation_actions = 0x7000000b;     // A type of section.
constexpr uint32_t symbol_names = 2, symbol_table = 3;  // Sections.

Bytes note(uint32_t type, Bytes description) {
  constexpr std::string_view owner = "NVIDIA Corp";  // Whose format this is: the driver checks.
  description.resize(round_up(description.size(), 4));
  Bytes bytes;
  append(bytes, Elf64_Nhdr{owner.size() + 1, static_cast<uint32_t>(description.size()), type});
  append_string(bytes, owner);
  append_bytes(bytes, description);
  return bytes;
}

Bytes tool_note(std::string_view target) {
  const std::string options = "-arch " + std::string(target);
  Bytes description;
  Bytes strings;
  append<uint32_t>(description, 2);
  // The input's name, the tool, its version, its build and its options.
  for (const std::string_view text : {"", "warpwright", "", "", options.c_str()}) {
    append<uint32_t>(description, strings.size());
    append_string(strings, text);
  }
  append_bytes(description, strings);
  return note(2000, description);
}

Bytes target_note(const Chip& chip) {
  Bytes description;
  append<uint16_t>(description, 2);
  append<uint16_t>(description, chip.capability);
  append(description, api_version);
  return note(1000, description);
}

Bytes compatibility(std::string_view target) {
  return write_info({{Format::byte, attribute::accelerator_target, target.ends_with('a')},
                     {Format::byte, 2, 1},       // ISA class.
                     {Format::byte, 5, 5},       // No tcgen05.
                     {Format::half, 7, 0x0101},  // ISA version.
                     {Format::byte, 3, 0},       // No tensor-map edits.
                     {Format::byte, 6, 1},       // Opportunistic finalization.
                     InfoRecord::of_words(11, {0, 0})});
}

Bytes kernel_attributes(const KernelImage& image, uint32_t bank_symbol, const Chip& chip) {
  const CubinKernel& kernel = image.kernel;
  std::vector<InfoRecord> records{InfoRecord::of_words(attribute::api_version, {api_version})};
  const auto add_words = [&](uint8_t id, const auto& words) {
    records.push_back(InfoRecord::of_words(id, {std::begin(words), std::end(words)}));
  };
  const bool is_ampere = chip.cubin_layout == CubinLayout::ampere;
  if (chip.workaround_2861232) records.push_back({Format::flag, workaround_2861232});
  for (auto ordinal = static_cast<uint32_t>(kernel.parameters.size()); ordinal-- > 0;) {
    const ParameterSlot& slot = kernel.parameters[ordinal];
    add_words(attribute::parameter,
              std::array{0U, slot.offset << 16 | ordinal, slot.size << 18 | 0x1f000});
  }
  if (kernel.required_cluster[0] != 0) {
    records.push_back({Format::flag, attribute::explicit_cluster});
    add_words(attribute::cluster, kernel.required_cluster);
  }
  if (!is_ampere) records.push_back({Format::half, attribute::sparse_mma_mask, 0});
  records.push_back({Format::half, attribute::max_registers,
                     static_cast<uint16_t>(image.reconfigures_registers ? kernel.registers : 255)});
  if (kernel.barriers != 0) {
    records.push_back({Format::byte, attribute::barriers, static_cast<uint16_t>(kernel.barriers)});
  }
  if (image.reconfigures_registers) {
    records.push_back({Format::flag, attribute::register_reconfiguration});
  }
  records.push_back(
      {Format::half, attribute::isa_version, static_cast<uint16_t>(is_ampere ? 0 : 0x0101)});
  if (!image.exits.empty()) add_words(attribute::exit_offsets, image.exits);
  if (kernel.max_threads[0] != 0) add_words(attribute::max_threads, kernel.max_threads);
  if (kernel.parameter_bytes != 0) {
    records.push_back(
        {Format::half, attribute::parameter_size, static_cast<uint16_t>(kernel.parameter_bytes)});
    add_words(attribute::parameter_bank,
              std::array{bank_symbol, kernel.parameter_bytes << 16 | chip.parameter_base});
  }
  if (!is_ampere) add_words(attribute::workarounds, std::array{8U});
  return write_info(records);
}

class Writer {
 public:
  Writer(std::string_view target, const std::vector<KernelImage>& images)
      : chip_(Chip::of(target)), images_(images), parts_(images.size()) {
    elf_.flags = chip_.elf_flags;
    add({.alignment = 0});
    add({".shstrtab", section_type::strtab});
    add({".strtab", section_type::strtab});
    add({".symtab", section_type::symtab, 0, symbol_names, 0, 8, sizeof(Elf64_Sym)});
    tool_note_ =
        add({".note.nv.tkinfo", section_type::note, 0x2000000, 0, 0, 4, 0, tool_note(target)});
    const uint32_t compat =
        is_ampere()
            ? 0
            : add({".nv.compat", section_type::compat, 0, 0, 0, 4, 0, compatibility(target)});
    target_note_ =
        add({".note.nv.cuinfo", section_type::note, 0x1000000 | (compat != 0 ? flag::info_link : 0),
             tool_note_, compat, 4, 0, target_note(chip_)});
    file_info_ = add({".nv.info", section_type::info, 0, symbol_table, 0, 4});
  }

  Bytes write() {
    for (size_t k = 0; k < images_.size(); ++k) {
      parts_[k].info = add({".nv.info." + images_[k].kernel.name, section_type::info,
                            flag::info_link, symbol_table, 0, 4});
    }
    if (is_ampere()) {
      add_ampere_segments();
    } else {
      add_hopper_segments();
    }
    add_debug_tables();
    add_symbols();
    fill_attributes();
    return write_elf(std::move(elf_));
  }

 private:
  struct Parts {  // The sections and symbols of a kernel.
    uint32_t info, text, shared, bank, symbol, bank_symbol;
  };

  bool is_ampere() const { return chip_.cubin_layout == CubinLayout::ampere; }

  uint32_t add(Section section) {
    elf_.sections.push_back(std::move(section));
    return elf_.sections.size() - 1;
  }

  template <class AddSections>
  void add_segment(uint32_t flags, AddSections add_sections) {
    const auto first = static_cast<uint32_t>(elf_.sections.size());
    add_sections();
    elf_.segments.push_back(
        {PT_LOAD, flags, first, static_cast<uint32_t>(elf_.sections.size() - 1)});
  }

  void add_hopper_segments() {
    elf_.segments = {{PT_PHDR, PF_R}, {PT_LOAD, PF_R}};
    add_segment(PF_R | PF_X, [&] { add_code(); });
    add_segment(PF_R | PF_W, [&] {
      reserved_shared_ =
          add({".nv.shared.reserved.0", section_type::nobits, flag::write | flag::allocate});
      add_shared_memory();
    });
    add_segment(PF_R, [&] { add_parameter_banks(); });
  }

  // No driver has told us what it can do without, so even the two constant tables are ptxas's.
  void add_ampere_segments() {
    Bytes calls;
    for (const int32_t word : {0, -1, 0, -2, 0, -3, 0, -4}) append(calls, word);
    add({".nv.callgraph", section_type::callgraph, 0, symbol_table, 0, 4, 8, calls});
    Bytes actions;
    for (const uint32_t word : {0x73, 0, 0x11000000, 0x36050025}) append(actions, word);
    add({".nv.rel.action", relocation_actions, 0, 0, 0, 8, 8, actions});
    elf_.segments = {{PT_PHDR, PF_R | PF_X}};
    add_segment(PF_R | PF_X, [&] {
      add_parameter_banks();
      add_code();
    });
    add_segment(PF_R | PF_W, [&] { add_shared_memory(); });
    elf_.segments.push_back({PT_LOAD, PF_R | PF_X});
  }

  void add_code() {
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      parts_[k].text = add({".text." + kernel.name, section_type::progbits,
                            flag::allocate | flag::execute, symbol_table, 0, 128, 0, kernel.code});
    }
  }

  void add_shared_memory() {
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      parts_[k].shared = add({".nv.shared." + kernel.name,
                              section_type::nobits,
                              flag::write | flag::allocate | flag::info_link,
                              0,
                              parts_[k].text,
                              16,
                              0,
                              {},
                              std::max(kernel.shared_bytes, chip_.shared_base)});
    }
  }

  void add_parameter_banks() {
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      parts_[k].bank = add({".nv.constant0." + kernel.name, section_type::progbits,
                            flag::allocate | flag::info_link, 0, 0, 4, 0,
                            Bytes(chip_.parameter_base + kernel.parameter_bytes)});
    }
  }

  void add_debug_tables() {
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      if (kernel.debug.lines.empty()) continue;
      add({std::string(debug_section_prefix) + kernel.name, section_type::progbits, flag::info_link,
           0, parts_[k].text, 4, 0, write_debug_table(kernel.debug, kernel.code)});
    }
  }

  uint32_t add_symbol(ElfSymbol symbol, uint32_t section) {
    symbol.section = static_cast<uint16_t>(section);
    elf_.symbols.push_back(std::move(symbol));
    return elf_.symbols.size() - 1;
  }

  uint32_t add_section_symbol(uint32_t section) {
    return add_symbol({elf_.sections[section].name, ElfSymbol::of_section}, section);
  }

  void add_symbols() {
    add_symbol({}, 0);
    add_section_symbol(tool_note_);
    add_section_symbol(target_note_);
    for (Parts& parts : parts_) {
      add_section_symbol(parts.text);
      add_section_symbol(parts.shared);
      parts.bank_symbol = add_section_symbol(parts.bank);
    }
    elf_.sections[symbol_table].info = elf_.symbols.size();  // The first that is not local.
    if (reserved_shared_ != 0) {
      add_symbol({.name = ".nv.reservedSmem.offset0",
                  .type = ElfSymbol::object,
                  .binding = ElfSymbol::weak,
                  .size = 4},
                 0);
      add_symbol({"__nv_reservedSMEM_offset_0_alias", 0, ElfSymbol::weak, 0xa0}, reserved_shared_);
    }
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      parts_[k].symbol = add_symbol({kernel.name, ElfSymbol::function, ElfSymbol::global,
                                     ElfSymbol::entry, 0, 0, kernel.code.size()},
                                    parts_[k].text);
      elf_.sections[parts_[k].text].info =
          parts_[k].symbol | (is_ampere() ? kernel.registers << 24 : 0);
    }
  }

  void fill_attributes() {
    std::vector<InfoRecord> records;
    for (size_t k = 0; k < images_.size(); ++k) {
      const CubinKernel& kernel = images_[k].kernel;
      const Parts& parts = parts_[k];
      elf_.sections[parts.info].info = elf_.sections[parts.bank].info = parts.text;
      elf_.sections[parts.info].data = kernel_attributes(images_[k], parts.bank_symbol, chip_);
      for (const auto& [id, value] : {std::pair{attribute::register_count, kernel.registers},
                                      {attribute::frame_size, kernel.frame_bytes},
                                      {attribute::min_stack_size, kernel.stack_bytes}}) {
        records.push_back(InfoRecord::of_words(id, {parts.symbol, value}));
      }
    }
    elf_.sections[file_info_].data = write_info(records);
  }

  const Chip& chip_;
  const std::vector<KernelImage>& images_;
  std::vector<Parts> parts_;
  Elf elf_;
  uint32_t tool_note_ = 0;
  uint32_t target_note_ = 0;
  uint32_t file_info_ = 0;
  uint32_t reserved_shared_ = 0;
};

}  // namespace

Bytes write_cubin(std::string_view target, const std::vector<KernelImage>& images) {
  return Writer(target, images).write();
}

}  // namespace warpwright::sass
