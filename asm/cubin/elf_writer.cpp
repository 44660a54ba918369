#include <elf.h>

#include <unordered_map>

#include "asm/cubin/elf_layout.hpp"

namespace warpwright::sass {
namespace {

constexpr uint64_t largest_file = uint64_t{1} << 30;

// Leaves the existing strings where they are, since sections that we do not understand use them.
class StringTable {
 public:
  StringTable(Elf& elf, uint32_t index) : bytes_(section(elf, index).data) {
    if (bytes_.empty() || bytes_.back() != 0) bytes_.push_back(0);
    for (uint64_t offset = 0; offset < bytes_.size();) {
      const std::string_view text = load_string(bytes_, offset);
      offsets_.emplace(text, offset);
      offset += text.size() + 1;
    }
  }

  uint32_t offset_of(const std::string& text) {
    const auto [entry, is_new] = offsets_.emplace(text, bytes_.size());
    if (is_new) append_string(bytes_, text);
    return entry->second;
  }

 private:
  static Section& section(Elf& elf, uint32_t index) {
    if (index >= elf.sections.size() || elf.sections[index].type != section_type::strtab) {
      throw Damaged("section " + std::to_string(index) + " should be a string table");
    }
    return elf.sections[index];
  }

  Bytes& bytes_;
  std::unordered_map<std::string, uint32_t> offsets_;
};

void fill_symbol_table(Elf& elf) {
  for (Section& table : elf.sections) {
    if (table.type != section_type::symtab) continue;
    StringTable names(elf, table.link);
    table.data.clear();
    for (const ElfSymbol& symbol : elf.symbols) {
      append(table.data, Elf64_Sym{names.offset_of(symbol.name),
                                   static_cast<uint8_t>(ELF64_ST_INFO(symbol.binding, symbol.type)),
                                   symbol.other, symbol.section, symbol.value, symbol.size});
    }
    return;
  }
}

// Appends the contents of the sections, and returns where each begins.
std::vector<uint64_t> place_sections(Bytes& file, const Elf& elf) {
  std::vector<uint64_t> offsets{0};
  for (const Section& section : std::span(elf.sections).subspan(1)) {
    if (section.alias >= offsets.size()) throw Damaged("an alias must name an earlier section");
    if (section.alias != 0) {
      offsets.push_back(offsets[section.alias]);
      continue;
    }
    offsets.push_back(round_up(file.size(), section.alignment) + section.gap);
    if (offsets.back() > largest_file) throw Damaged("the cubin would exceed 1 GiB");
    file.resize(offsets.back());
    append_bytes(file, section.data);
  }
  return offsets;
}

void append_program_headers(Bytes& file, const Elf& elf, const std::vector<uint64_t>& offsets) {
  const uint64_t start = file.size();
  const uint64_t size = elf.segments.size() * sizeof(Elf64_Phdr);
  for (const Segment& segment : elf.segments) {
    Elf64_Phdr header{segment.type, segment.flags, start, 0, 0, size, size, segment.alignment};
    if (segment.first_section > segment.last_section || segment.last_section >= offsets.size()) {
      throw Damaged("a segment covers sections that do not exist");
    }
    if (segment.first_section != 0) {
      const SegmentExtent extent = extent_of(segment, elf, offsets);
      header.p_offset = offsets[segment.first_section];
      header.p_filesz = extent.file_bytes + segment.extra_file_bytes;
      header.p_memsz = extent.memory_bytes + segment.extra_memory_bytes;
    }
    append(file, header);
  }
}

}  // namespace

Bytes write_elf(Elf elf) {
  if (elf.sections.size() >= SHN_LORESERVE) throw Damaged("there are too many sections");
  if (!elf.segments.empty()) elf.segment_header_size = sizeof(Elf64_Phdr);
  fill_symbol_table(elf);
  StringTable names(elf, elf.section_names);
  for (const Section& section : elf.sections) names.offset_of(section.name);

  const uint64_t table_bytes = elf.sections.size() * sizeof(Elf64_Shdr);
  Bytes file(sizeof(Elf64_Ehdr) + (elf.headers_first ? table_bytes : 0));
  const std::vector<uint64_t> offsets = place_sections(file, elf);
  const uint64_t section_headers =
      elf.headers_first ? sizeof(Elf64_Ehdr) : round_up(file.size(), 8);
  file.resize(std::max(file.size(), section_headers + table_bytes));
  for (size_t index = 0; index < elf.sections.size(); ++index) {
    const Section& section = elf.sections[index];
    const uint64_t size = (section.alias != 0 ? elf.sections[section.alias] : section).size();
    store(file, section_headers + index * sizeof(Elf64_Shdr),
          Elf64_Shdr{names.offset_of(section.name), section.type, section.flags, section.address,
                     offsets[index], size, section.link, section.info, section.alignment,
                     section.entry_size});
  }
  if (!elf.segments.empty()) file.resize(round_up(file.size(), 8));
  const uint64_t program_headers = elf.segments.empty() ? 0 : file.size();
  append_program_headers(file, elf, offsets);

  store(file, 0,
        Elf64_Ehdr{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT,
                    elf.os_abi, elf.abi_version},
                   elf.type,
                   cuda_machine,
                   elf.version,
                   0,
                   program_headers,
                   section_headers,
                   elf.flags,
                   sizeof(Elf64_Ehdr),
                   elf.segment_header_size,
                   static_cast<uint16_t>(elf.segments.size()),
                   sizeof(Elf64_Shdr),
                   static_cast<uint16_t>(elf.sections.size()),
                   elf.section_names});
  return file;
}

}  // namespace warpwright::sass
