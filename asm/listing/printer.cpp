// Prints a whole cubin as a listing.
#include "asm/syntax/printer.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <utility>

#include "asm/cubin/cubin.hpp"
#include "asm/cubin/info.hpp"
#include "asm/listing/decode.hpp"
#include "asm/listing/listing.hpp"
#include "asm/syntax/scanner.hpp"

namespace warpwright::sass {
namespace {

constexpr size_t bytes_in_a_line = 32;
constexpr size_t words_in_a_line = 8;

class ListingPrinter {
 public:
  ListingPrinter(const Elf& elf, const DisassembleOptions& options)
      : elf_(elf), options_(options), references_(find_references(elf)) {}

  std::string print() {
    const std::string target = target_of(elf_);
    // The code goes first, because its jump tables lie in sections that are printed before it.
    std::map<uint32_t, std::string> code;
    size_t code_size = 0;
    for (const auto& entry : references_.code) {
      print_code(entry.first, find_isa(target));
      code_size += out_.size();
      code[entry.first] = std::exchange(out_, {});
    }
    out_.reserve(code_size + 200 * (elf_.sections.size() + elf_.symbols.size()));
    print_header(target);
    for (uint32_t index = 1; index < elf_.sections.size(); ++index) {
      print_section_header(index);
      if (elf_.sections[index].is_code()) {
        out_ += code.extract(index).mapped();
      } else if (elf_.sections[index].alias == 0) {
        print_contents(index);
      }
    }
    return std::move(out_);
  }

 private:
  void setting(std::string_view name, uint64_t value, uint64_t usual = 0) {
    if (value == usual) return;
    out_ += value < 10 || name == "link" || name == "section" || (name == "info" && value < 1 << 24)
                ? fmt::format(" {}={}", name, value)
                : fmt::format(" {}={:#x}", name, value);
  }

  void symbolic_setting(std::string_view name, uint32_t section, uint64_t offset, uint64_t value) {
    const SymbolicField* field = references_.field_at(section, offset);
    if (field == nullptr) return setting(name, value);
    out_ += fmt::format(" {}={}", name, field->text);
  }

  void print_header(const std::string& target) {
    out_ += fmt::format(".cubin {} {}", listing_version, target);
    setting("type", elf_.type);
    setting("os_abi", elf_.os_abi);
    setting("abi_version", elf_.abi_version);
    setting("version", elf_.version);
    setting("flags", elf_.flags);
    setting("section_names", elf_.section_names);
    setting("segment_header_size", elf_.segment_header_size, sizeof(Elf64_Phdr));
    setting("headers_first", elf_.headers_first ? 1 : 0);
    out_ += '\n';
    for (const Segment& segment : elf_.segments) {
      out_ += ".segment";
      setting("type", segment.type);
      setting("flags", segment.flags);
      if (segment.first_section != 0) {
        out_ += fmt::format(" first={} last={}", segment.first_section, segment.last_section);
      }
      setting("extra_file", segment.extra_file_bytes);
      setting("extra_memory", segment.extra_memory_bytes);
      setting("align", segment.alignment, 8);
      out_ += '\n';
    }
  }

  void print_section_header(uint32_t index) {
    const Section& section = elf_.sections[index];
    out_ += fmt::format("\n.section {} {}", index, quote(section.name));
    const auto* known = std::ranges::find(section_type_names, section.type, &SectionTypeName::type);
    if (known == std::end(section_type_names)) {
      setting("type", section.type);
    } else {
      out_ += fmt::format(" type={}", known->name);
    }
    setting("flags", section.flags);
    setting("link", section.link);
    setting("info", section.info);
    setting("align", section.alignment, 1);
    setting("entry_size", section.entry_size);
    setting("size", section.reserved);
    setting("address", section.address);
    setting("gap", section.gap);
    setting("alias", section.alias);
    out_ += '\n';
  }

  void print_code(uint32_t index, const Isa* isa) {
    Kernel kernel = decode_section(elf_, index, isa, references_);
    const CodeNames& names = *references_.code_in(index);
    const Bytes& code = elf_.sections[index].data;
    out_.reserve(5 * code.size());
    out_ += fmt::format(".code {} {:#018x}\n", names.name(), checksum(code));
    if (!names.side_section.empty()) {
      out_ += fmt::format(".frozen code \"the {} sections describe it in an unknown format\"\n",
                          names.side_section);
    }
    for (const std::string& reason : names.frozen) {
      out_ += fmt::format(".frozen layout {:#018x} {}\n", layout_checksum(code), quote(reason));
    }
    kernel.statements.erase(kernel.statements.begin());  // .code defines that label.
    print_statements(out_, kernel, options_.addresses);
  }

  void print_contents(uint32_t index) {
    const Section& section = elf_.sections[index];
    if (section.type == section_type::symtab) return print_symbols(index);
    if (section.is_relocations()) return print_relocations(index);
    if (section.type == section_type::info || section.type == section_type::compat) {
      return print_records(index);
    }
    if (section.type == section_type::strtab && !section.data.empty() && section.data.back() == 0) {
      return print_strings(section.data);
    }
    print_data(index);
  }

  void print_strings(ByteView table) {
    for (uint64_t offset = 0; offset < table.size();) {
      const std::string_view text = load_string(table, offset);
      out_.append("    .string ").append(quote(text)).append("\n");
      offset += text.size() + 1;
    }
  }

  void print_symbols(uint32_t section) {
    for (size_t index = 0; index < elf_.symbols.size(); ++index) {
      const ElfSymbol& symbol = elf_.symbols[index];
      const uint64_t entry = index * sizeof(Elf64_Sym);
      out_ += fmt::format("    .symbol {} {}", index, quote(symbol.name));
      setting("type", symbol.type);
      setting("binding", symbol.binding);
      setting("other", symbol.other);
      setting("section", symbol.section);
      symbolic_setting("value", section, entry + offsetof(Elf64_Sym, st_value), symbol.value);
      symbolic_setting("size", section, entry + offsetof(Elf64_Sym, st_size), symbol.size);
      out_ += '\n';
    }
  }

  void print_relocations(uint32_t index) {
    const Section& section = elf_.sections[index];
    uint64_t entry = 0;
    for (const Relocation& relocation : read_relocations(section)) {
      out_ += "    .relocation";
      symbolic_setting("offset", index, entry, relocation.offset);
      out_ += fmt::format(" type={} symbol={}", relocation.type, relocation.symbol);
      if (section.type == section_type::rela) {
        symbolic_setting("addend", index, entry + offsetof(Elf64_Rela, r_addend),
                         relocation.addend);
        entry += sizeof relocation.addend;
      }
      entry += sizeof(Elf64_Rel);
      out_ += '\n';
    }
  }

  void print_records(uint32_t index) {
    const Section& section = elf_.sections[index];
    uint64_t offset = 0;
    for (const InfoRecord& record : read_info(section.data)) {
      const AttributeKind* kind =
          section.type == section_type::info ? attribute_kind(record.attribute) : nullptr;
      out_ += "    .info ";
      out_ += kind ? std::string(kind->name) : fmt::format("{:#x}", record.attribute);
      offset += 4;
      if (record.format == InfoRecord::Format::sized) {
        print_payload(record, index, offset);
      } else if (record.format != InfoRecord::Format::flag || record.value != 0) {
        constexpr std::string_view formats[] = {"", "flag", "byte", "half"};
        out_ += fmt::format(" {} {:#x}", formats[static_cast<int>(record.format)], record.value);
      }
      offset += record.payload.size();
      out_ += '\n';
    }
  }

  void print_payload(const InfoRecord& record, uint32_t section, uint64_t offset) {
    if (record.payload.size() % 4 != 0) {
      out_ += " bytes ";
      return print_hex(record.payload);
    }
    out_ += " words";
    for (size_t word = 0; word < record.word_count(); ++word) {
      if (word > 0) out_ += word % words_in_a_line == 0 ? ",\n       " : ",";
      const SymbolicField* field = references_.field_at(section, offset + 4 * word);
      out_ += ' ';
      out_ += field ? field->text : fmt::format("{:#x}", record.word(word));
    }
  }

  void print_hex(ByteView bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    for (size_t index = 0; index < bytes.size(); ++index) {
      if (index > 0 && index % 4 == 0) out_ += ' ';
      out_ += digits[bytes[index] >> 4];
      out_ += digits[bytes[index] & 15];
    }
  }

  void print_bytes(ByteView bytes) {
    while (!bytes.empty()) {
      const auto zeros = static_cast<size_t>(
          std::ranges::find_if(bytes, [](uint8_t byte) { return byte != 0; }) - bytes.begin());
      if (zeros >= bytes_in_a_line || zeros == bytes.size()) {
        const size_t count = zeros == bytes.size() ? zeros : zeros / 4 * 4;
        out_ += fmt::format("    .zero {}\n", count);
        bytes = bytes.subspan(count);
        continue;
      }
      const size_t count = std::min(bytes.size(), bytes_in_a_line);
      out_ += "    .bytes ";
      print_hex(bytes.first(count));
      out_ += '\n';
      bytes = bytes.subspan(count);
    }
  }

  void print_data(uint32_t index) {
    const ByteView bytes = elf_.sections[index].data;
    uint64_t printed = 0;
    for (auto entry = references_.fields.lower_bound({index, 0});
         entry != references_.fields.end() && entry->first.first == index; ++entry) {
      const uint64_t offset = entry->first.second;
      if (offset < printed) continue;  // A table of 32-bit entries within one of 64-bit entries.
      print_bytes(bytes.subspan(printed, offset - printed));
      out_ += fmt::format("    .u{} {}\n", 8 * entry->second.bytes, entry->second.text);
      printed = offset + entry->second.bytes;
    }
    print_bytes(bytes.subspan(printed));
  }

  const Elf& elf_;
  const DisassembleOptions& options_;
  References references_;
  std::string out_;
};

}  // namespace

std::string disassemble(ByteView cubin, const std::string& name,
                        const DisassembleOptions& options) {
  const Elf elf = read_elf(cubin, name);
  return reporting_damage(name, [&] { return ListingPrinter(elf, options).print(); });
}

}  // namespace warpwright::sass
