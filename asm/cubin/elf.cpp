#include "asm/cubin/elf.hpp"

#include <elf.h>

#include "asm/cubin/elf_layout.hpp"

namespace warpwright::sass {

bool Section::has_bytes() const {
  // Unlinked cubins have types of their own for global, local, shared and reserved shared memory.
  return type != SHT_NULL && type != SHT_NOBITS && type != 0x70000007 && type != 0x70000009 &&
         type != 0x7000000a && type != 0x70000015;
}

const Section* Elf::find_section(std::string_view name) const {
  for (const Section& section : sections) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

SegmentExtent extent_of(const Segment& segment, const Elf& elf,
                        const std::vector<uint64_t>& offsets) {
  SegmentExtent extent;
  for (uint32_t index = segment.first_section; index <= segment.last_section; ++index) {
    const Section& section = elf.sections[index];
    extent.file_bytes = offsets[index] + section.data.size() - offsets[segment.first_section];
    extent.memory_bytes = section.has_bytes()
                              ? extent.file_bytes
                              : round_up(extent.memory_bytes, section.alignment) + section.reserved;
  }
  return extent;
}

std::vector<Relocation> read_relocations(const Section& section) {
  const bool has_addends = section.type == section_type::rela;
  const size_t stride = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
  std::vector<Relocation> relocations;
  for (uint64_t offset = 0; offset < section.data.size(); offset += stride) {
    const auto entry = load<Elf64_Rel>(section.data, offset);
    relocations.push_back({entry.r_offset, static_cast<uint32_t>(ELF64_R_TYPE(entry.r_info)),
                           static_cast<uint32_t>(ELF64_R_SYM(entry.r_info)),
                           has_addends ? load<int64_t>(section.data, offset + sizeof entry) : 0});
  }
  return relocations;
}

void append_relocation(Section& section, const Relocation& relocation) {
  append(section.data,
         Elf64_Rel{relocation.offset, ELF64_R_INFO(relocation.symbol, relocation.type)});
  if (section.type == section_type::rela) append(section.data, relocation.addend);
}

}  // namespace warpwright::sass
