// A cubin as an ELF file: sections, symbols and relocations, with no meaning attached.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "asm/cubin/bytes.hpp"

namespace warpwright::sass {

namespace section_type {
constexpr uint32_t progbits = 1, symtab = 2, strtab = 3, rela = 4, note = 7, nobits = 8, rel = 9;
constexpr uint32_t info = 0x70000000, callgraph = 0x70000001, compat = 0x70000086;
}  // namespace section_type

namespace section_flag {
constexpr uint64_t write = 1, allocate = 2, execute = 4, info_link = 0x40;
}  // namespace section_flag

struct Section {
  std::string name;
  uint32_t type = 0;
  uint64_t flags = 0;
  uint32_t link = 0;
  uint32_t info = 0;
  uint64_t alignment = 1;
  uint64_t entry_size = 0;
  Bytes data;
  uint64_t reserved = 0;  // The size of a section that has no bytes in the file.
  uint64_t address = 0;
  uint64_t gap = 0;    // Zeros before it in the file, beyond those that its alignment needs.
  uint32_t alias = 0;  // An earlier section whose bytes in the file it shares, in place of `data`.

  bool has_bytes() const;
  bool is_code() const { return type == section_type::progbits && (flags & section_flag::execute); }
  bool is_relocations() const { return type == section_type::rel || type == section_type::rela; }
  uint64_t size() const { return has_bytes() ? data.size() : reserved; }
};

struct ElfSymbol {
  static constexpr uint8_t object = 1, function = 2, of_section = 3;  // Types.
  static constexpr uint8_t local = 0, global = 1, weak = 2;           // Bindings.
  static constexpr uint8_t entry = 0x10;                              // In `other`: a kernel.

  std::string name;
  uint8_t type = 0;
  uint8_t binding = 0;
  uint8_t other = 0;
  uint16_t section = 0;
  uint64_t value = 0;
  uint64_t size = 0;
};

struct Relocation {
  static constexpr uint32_t address_64 = 2;  // Types, of which there are many more.

  uint64_t offset = 0;
  uint32_t type = 0;
  uint32_t symbol = 0;
  int64_t addend = 0;
};

// A program header, which covers a run of sections or, with none, the program headers themselves.
struct Segment {
  uint32_t type = 0;
  uint32_t flags = 0;
  uint32_t first_section = 0;
  uint32_t last_section = 0;
  int64_t extra_file_bytes = 0;  // Beyond what those sections take.
  int64_t extra_memory_bytes = 0;
  uint64_t alignment = 8;
};

// Sections and symbols are in file order, the null entry of each included. Writing fills .symtab
// from `symbols`, and adds to the string tables the names that they lack.
struct Elf {
  uint16_t type = 2;
  uint8_t os_abi = 0x41;
  uint8_t abi_version = 8;
  uint32_t version = 1;
  uint32_t flags = 0;
  uint16_t section_names = 1;         // The string table that holds them.
  uint16_t segment_header_size = 56;  // Some files without segments say 0.
  bool headers_first = false;         // Whether the section headers precede the sections.
  std::vector<Section> sections;
  std::vector<ElfSymbol> symbols;
  std::vector<Segment> segments;

  const Section* find_section(std::string_view name) const;  // Null when there is none.
};

// The bytes of a section of any 64-bit ELF file, or none. Throws Damaged.
ByteView find_host_section(ByteView file, std::string_view name);

bool is_cubin(ByteView file);

// `name` stands for the file in errors.
Elf read_elf(ByteView file, const std::string& name);
Bytes write_elf(Elf elf);  // Throws Damaged if its parts do not fit together.

// The entries of a section of type rel or rela.
std::vector<Relocation> read_relocations(const Section& section);
void append_relocation(Section& section, const Relocation& relocation);

}  // namespace warpwright::sass
