#include "asm/listing/references.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <unordered_set>

#include "asm/cubin/info.hpp"
#include "asm/listing/line_tables.hpp"
#include "asm/syntax/names.hpp"

namespace warpwright::sass {
namespace {

class Finder {
 public:
  explicit Finder(const Elf& elf) : elf_(elf) {}

  References find() {
    each_section([&](uint32_t index, const Section& section) {
      if (section.is_code()) add_code(index, section);
    });
    each_section([&](uint32_t index, const Section& section) {
      if (section.type == section_type::symtab) read_symbols(index);
    });
    each_section([&](uint32_t index, const Section& section) {
      if (section.type == section_type::info) read_attributes(index, section);
      if (section.is_relocations()) read_relocations_in(index, section);
      if (is_line_table(section)) read_rows(index, section);
      CodeNames* owner = found_.code_in(section.info);
      if (owner && section.name.starts_with(".nv.constant2."))
        owner->own_constants.push_back(index);
      if (section.name.starts_with(".nv.capmerc") && side_section_.empty()) {
        side_section_ = ".nv.capmerc";
      }
    });
    for (const auto& [section, starts] : frame_starts_) {
      find_frame_references(elf_, section, starts, found_);
    }
    for (auto& entry : found_.code) entry.second.side_section = side_section_;
    return std::move(found_);
  }

 private:
  template <class Visit>
  void each_section(Visit visit) const {
    for (uint32_t index = 1; index < elf_.sections.size(); ++index) {
      visit(index, elf_.sections[index]);
    }
  }

  // Whether `name` can be written as a label that no other has.
  bool claim(const std::string& name) {
    return !name.empty() && starts_name(name[0]) && std::ranges::all_of(name, in_name) &&
           !physical_register(name) && claimed_.insert(name).second;
  }

  void add_code(uint32_t index, const Section& section) {
    if (section.data.size() % instruction_bytes != 0 || section.alias != 0) {
      throw Damaged(fmt::format("'{}' is not a whole number of instructions", section.name));
    }
    std::string name = section.name.substr(section.name.starts_with(".text.") ? 6 : 0);
    if (!claim(name)) name = fmt::format(".code{}", index);
    found_.code.emplace(index, CodeNames(index, name, section.data.size()));
  }

  void add_field(uint32_t section, uint64_t offset, int bytes, std::string text) {
    found_.fields[{section, offset}] = {bytes, std::move(text)};
  }

  void read_symbols(uint32_t table) {
    for (const ElfSymbol& symbol : elf_.symbols) {
      CodeNames* code = found_.code_in(symbol.section);
      if (!code || symbol.type != ElfSymbol::function || !code->is_instruction(symbol.value))
        continue;
      code->functions.insert(symbol.value);
      if (symbol.value != 0 && claim(symbol.name)) code->labels.emplace(symbol.value, symbol.name);
    }
    for (size_t index = 0; index < elf_.symbols.size(); ++index) {
      const ElfSymbol& symbol = elf_.symbols[index];
      CodeNames* code = found_.code_in(symbol.section);
      if (code == nullptr) continue;
      if (!code->is_position(symbol.value) || !code->is_position(symbol.size) ||
          !code->is_position(symbol.value + symbol.size)) {
        code->freeze(fmt::format("symbol {} does not lie on whole instructions", index));
        continue;
      }
      const uint64_t entry = index * sizeof(Elf64_Sym);
      const std::string start = code->boundary(symbol.value);
      const std::string end = code->boundary(symbol.value + symbol.size);
      if (symbol.value != 0) add_field(table, entry + offsetof(Elf64_Sym, st_value), 8, start);
      if (symbol.size != 0) {
        add_field(table, entry + offsetof(Elf64_Sym, st_size), 8,
                  symbol.value == 0 ? end : fmt::format("{}-{}", end, start));
      }
    }
  }

  void read_attributes(uint32_t index, const Section& section) {
    CodeNames* code = found_.code_in(section.info);
    if (code == nullptr) return;
    uint64_t offset = 0;
    for (const InfoRecord& record : read_info(section.data)) {
      offset += 4;
      // Only a payload has room for offsets. Those of the exits are simply found again.
      if (!record.payload.empty() && record.attribute != attribute::exit_offsets &&
          !read_offsets(record, *code, index, offset)) {
        code->freeze(fmt::format("attribute {:#x} may hold code offsets", record.attribute));
      }
      offset += record.payload.size();
    }
  }

  // Returns whether it understood the record.
  bool read_offsets(const InfoRecord& record, CodeNames& code, uint32_t section, uint64_t offset) {
    const AttributeKind* kind = attribute_kind(record.attribute);
    if (kind == nullptr || record.payload.size() % 4 != 0) return false;
    if (record.attribute == attribute::indirect_branches) {
      return read_indirect_branches(record, code, section, offset);
    }
    if (kind->stride == 0) return true;
    if (record.word_count() % kind->stride != 0) return false;
    for (size_t word = kind->offset_word; word < record.word_count(); word += kind->stride) {
      // Of the annotations, we know the entries of kind 1: spills and their reloads.
      if (kind->offset_word == 1 && record.word(word - 1) != 1) return false;
      if (!code.is_instruction(record.word(word))) return false;
      add_field(section, offset + 4 * word, 4, code.tag(record.word(word)));
    }
    return true;
  }

  // Each entry has the branch, a word that is zero, a count, and that many targets.
  bool read_indirect_branches(const InfoRecord& record, CodeNames& code, uint32_t section,
                              uint64_t offset) {
    for (size_t word = 0; word < record.word_count();) {
      const uint32_t branch = record.word(word);
      if (word + 3 > record.word_count() || !code.is_instruction(branch)) return false;
      const size_t end = word + 3 + record.word(word + 2);
      if (end > record.word_count()) return false;
      add_field(section, offset + 4 * word, 4, code.tag(branch));
      for (word += 3; word < end; ++word) {
        const uint32_t target = record.word(word);
        if (!code.is_instruction(target)) return false;
        add_field(section, offset + 4 * word, 4, code.label(target));
        code.jump_targets[branch].push_back(target);
        code.taken.insert(target);
      }
    }
    return true;
  }

  void read_rows(uint32_t index, const Section& table) {
    try {
      for_each_row(elf_, index, [&](uint32_t section, uint64_t offset) {
        CodeNames* code = found_.code_in(section);
        if (code != nullptr && code->is_instruction(offset)) code->rows.insert(offset);
      });
    } catch (const Damaged& damage) {
      for (auto& entry : found_.code) {
        entry.second.freeze(fmt::format("in {}, {}", table.name, damage.what()));
      }
    }
  }

  void read_relocations_in(uint32_t index, const Section& table) {
    if (table.info >= elf_.sections.size()) throw Damaged("relocations apply to no section");
    const uint64_t stride =
        table.type == section_type::rela ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    uint64_t entry = 0;
    for (const Relocation& relocation : read_relocations(table)) {
      if (relocation.symbol >= elf_.symbols.size()) throw Damaged("a relocation has no symbol");
      if (CodeNames* code = found_.code_in(table.info)) {
        if (code->is_instruction(relocation.offset)) {
          add_field(index, entry, 8, code->tag(relocation.offset));
        } else {
          code->freeze("a relocation applies to no instruction");
        }
      }
      read_addend(index, entry, relocation);
      entry += stride;
    }
  }

  void read_addend(uint32_t index, uint64_t entry, const Relocation& relocation) {
    const Section& table = elf_.sections[index];
    const Section& patched = elf_.sections[table.info];
    const ElfSymbol& symbol = elf_.symbols[relocation.symbol];
    CodeNames* code = found_.code_in(symbol.section);
    if (code == nullptr) return;

    if (is_line_table(patched)) return;
    const bool in_frames = patched.name == ".debug_frame";
    // With -G, the places of variables have offsets that no relocation marks.
    const bool is_plain_debug_info = patched.name == ".debug_info" && !describes_variables_;
    if (!in_frames && !is_plain_debug_info && (patched.flags & section_flag::allocate) == 0) {
      code->freeze(fmt::format("the debug information in {} holds code offsets", patched.name));
      return;
    }
    // Without room in the entry, the addend is in the data that it patches.
    const bool in_place = table.type == section_type::rel;
    if (in_place && (patched.is_code() || relocation.type != Relocation::address_64)) return;
    const uint64_t addend =
        in_place ? load<uint64_t>(patched.data, relocation.offset) : relocation.addend;
    const uint64_t address = symbol.value + addend;
    if (!code->is_position(address) || !code->is_position(symbol.value)) {
      code->freeze("a relocation points between instructions");
      return;
    }
    if (in_frames) frame_starts_[table.info][relocation.offset] = {symbol.section, address};
    if (addend == 0) return;

    // Code takes an address within a function only to return there from the call before it.
    const bool is_return = patched.is_code() && address != 0 && !code->functions.contains(address);
    std::string text = is_return ? code->tag(address - instruction_bytes) : code->boundary(address);
    if (symbol.value != 0) text += "-" + code->boundary(symbol.value);
    if (is_return) {
      text += "+0x10";
      code->relocated_returns.insert(address);
    }
    if (in_place) {
      add_field(table.info, relocation.offset, 8, text);
    } else {
      add_field(index, entry + offsetof(Elf64_Rela, r_addend), 8, text);
    }
  }

  const Elf& elf_;
  bool describes_variables_ = elf_.find_section(".nv_debug_info_reg_sass") != nullptr;
  References found_;
  std::unordered_set<std::string> claimed_;
  std::string side_section_;
  std::map<uint32_t, std::map<uint64_t, std::pair<uint32_t, uint64_t>>> frame_starts_;
};

}  // namespace

const std::string& CodeNames::label(uint64_t address) {
  std::string& name = labels[address];
  if (name.empty()) name = fmt::format(".L{}_{:x}", section_, address);
  return name;
}

const std::string& CodeNames::tag(uint64_t address) {
  std::string& name = tags[address];
  if (name.empty()) name = fmt::format(".I{}_{:x}", section_, address);
  return name;
}

std::string CodeNames::boundary(uint64_t address) {
  if (address == 0) return name_;
  return address == size_ ? name_ + std::string(end_suffix) : label(address);
}

CodeNames* References::code_in(uint32_t section) {
  const auto found = code.find(section);
  return found == code.end() ? nullptr : &found->second;
}

const SymbolicField* References::field_at(uint32_t section, uint64_t offset) const {
  const auto found = fields.find({section, offset});
  return found == fields.end() ? nullptr : &found->second;
}

References find_references(const Elf& elf) { return Finder(elf).find(); }

}  // namespace warpwright::sass
