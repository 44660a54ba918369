#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "asm/cubin/elf_layout.hpp"
#include "support/error.hpp"

namespace warpwright::sass {
namespace {

std::vector<Elf64_Shdr> read_section_headers(ByteView file) {
  const auto header = load<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw Damaged("it is not a 64-bit, little-endian ELF file");
  }
  if (header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shstrndx >= header.e_shnum) {
    throw Damaged("its header does not describe a table of sections");
  }
  const ByteView table = slice(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::vector<Elf64_Shdr> headers(header.e_shnum);
  std::memcpy(headers.data(), table.data(), table.size());
  return headers;
}

ByteView contents(ByteView file, const Elf64_Shdr& header) {
  return slice(file, header.sh_offset, header.sh_size);
}

class Reader {
 public:
  explicit Reader(ByteView file)
      : file_(file), headers_(read_section_headers(file)), budget_(16 * file.size()) {}

  Elf read() {
    const auto header = load<Elf64_Ehdr>(file_, 0);
    elf_ = {header.e_type,
            header.e_ident[EI_OSABI],
            header.e_ident[EI_ABIVERSION],
            header.e_version,
            header.e_flags,
            header.e_shstrndx,
            header.e_phentsize,
            header.e_shoff == sizeof header};
    if (elf_.headers_first) end_ += headers_.size() * sizeof(Elf64_Shdr);
    if (headers_[0].sh_type != SHT_NULL || headers_[elf_.section_names].sh_type != SHT_STRTAB) {
      throw Damaged("its table of sections lacks the null entry or the names");
    }
    for (const Elf64_Shdr& section : headers_) read_section(section);
    read_symbols();
    const ByteView programs = slice(file_, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    if (header.e_phnum > 64) throw Damaged("it has more than 64 program headers");
    for (uint64_t offset = 0; offset < programs.size(); offset += sizeof(Elf64_Phdr)) {
      read_segment(load<Elf64_Phdr>(programs, offset), header.e_phoff);
    }
    return std::move(elf_);
  }

 private:
  // Parts that overlap could otherwise make a small file cost a great deal of memory.
  void spend(uint64_t bytes) {
    if (bytes > budget_) throw Damaged("its sections or names overlap");
    budget_ -= bytes;
  }

  std::string name(const Elf64_Shdr& table, uint32_t offset) {
    const std::string_view text = load_string(contents(file_, table), offset);
    spend(text.size());
    return std::string(text);
  }

  void read_section(const Elf64_Shdr& header) {
    Section section{name(headers_[elf_.section_names], header.sh_name),
                    header.sh_type,
                    header.sh_flags,
                    header.sh_link,
                    header.sh_info,
                    header.sh_addralign,
                    header.sh_entsize};
    section.address = header.sh_addr;
    if (section.alignment > largest_alignment) throw Damaged("a section's alignment is absurd");
    const auto index = static_cast<uint32_t>(elf_.sections.size());
    const uint64_t expected = round_up(end_, section.alignment);
    const auto twin = placed_.find({header.sh_offset, header.sh_size});
    if (!section.has_bytes()) {
      section.reserved = header.sh_size;
    } else if (twin != placed_.end() && header.sh_offset < end_) {
      section.alias = twin->second;
    } else {
      spend(contents(file_, header).size());
      append_bytes(section.data, contents(file_, header));
      placed_.try_emplace({header.sh_offset, header.sh_size}, index);
    }
    if (index > 0 && section.alias == 0) {
      const uint64_t gap = header.sh_offset - expected;
      if (header.sh_offset > expected && gap <= largest_gap) section.gap = gap;
      end_ = std::max(end_, header.sh_offset + section.data.size());
    }
    offsets_.push_back(header.sh_offset);
    elf_.sections.push_back(std::move(section));
  }

  void read_symbols() {
    for (const Elf64_Shdr& table : headers_) {
      if (table.sh_type != SHT_SYMTAB) continue;
      if (!elf_.symbols.empty() || table.sh_link >= headers_.size() ||
          headers_[table.sh_link].sh_type != SHT_STRTAB) {
        throw Damaged("it needs one symbol table, linked to a string table");
      }
      for (uint64_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
        const auto symbol = load<Elf64_Sym>(contents(file_, table), offset);
        elf_.symbols.push_back({name(headers_[table.sh_link], symbol.st_name),
                                static_cast<uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
                                static_cast<uint8_t>(ELF64_ST_BIND(symbol.st_info)),
                                symbol.st_other, symbol.st_shndx, symbol.st_value, symbol.st_size});
      }
    }
  }

  void read_segment(const Elf64_Phdr& header, uint64_t program_headers) {
    Segment segment{.type = header.p_type, .flags = header.p_flags, .alignment = header.p_align};
    if (header.p_offset != program_headers || header.p_filesz == 0) {
      find_sections(segment, header);
      const SegmentExtent extent = extent_of(segment, elf_, offsets_);
      segment.extra_file_bytes = static_cast<int64_t>(header.p_filesz - extent.file_bytes);
      segment.extra_memory_bytes = static_cast<int64_t>(header.p_memsz - extent.memory_bytes);
    }
    elf_.segments.push_back(segment);
  }

  void find_sections(Segment& segment, const Elf64_Phdr& header) const {
    const auto belongs = [&](uint32_t index) {
      const Section& section = elf_.sections[index];
      return section.alias == 0 && (section.flags & section_flag::allocate) != 0 &&
             ((section.flags & section_flag::write) != 0) == ((header.p_flags & PF_W) != 0) &&
             offsets_[index] - header.p_offset + section.data.size() <= header.p_filesz;
    };
    uint32_t index = 1;
    while (index < offsets_.size() && (offsets_[index] != header.p_offset || !belongs(index))) {
      ++index;
    }
    if (index == offsets_.size()) throw Damaged("a program header begins at no section");
    segment.first_section = index;
    while (index + 1 < offsets_.size() && belongs(index + 1)) ++index;
    segment.last_section = index;
  }

  ByteView file_;
  std::vector<Elf64_Shdr> headers_;
  uint64_t budget_;
  Elf elf_;
  std::vector<uint64_t> offsets_;
  std::map<std::pair<uint64_t, uint64_t>, uint32_t> placed_;
  uint64_t end_ = sizeof(Elf64_Ehdr);
};

}  // namespace

bool is_cubin(ByteView file) {
  return file.size() >= sizeof(Elf64_Ehdr) && std::memcmp(file.data(), ELFMAG, SELFMAG) == 0 &&
         load<Elf64_Ehdr>(file, 0).e_machine == cuda_machine;
}

Elf read_elf(ByteView file, const std::string& name) {
  if (!is_cubin(file)) throw Error(SourceLocation{name}, "this is not a cubin");
  return reporting_damage(name, [&] { return Reader(file).read(); });
}

ByteView find_host_section(ByteView file, std::string_view name) {
  const std::vector<Elf64_Shdr> headers = read_section_headers(file);
  const ByteView names = contents(file, headers[load<Elf64_Ehdr>(file, 0).e_shstrndx]);
  for (const Elf64_Shdr& header : headers) {
    if (header.sh_type == SHT_NOBITS) continue;
    if (load_string(names, header.sh_name) == name) return contents(file, header);
  }
  return {};
}

}  // namespace warpwright::sass
