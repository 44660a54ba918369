// Reads a listing and links it into a cubin.
#include <elf.h>
#include <fmt/core.h>

#include <functional>
#include <unordered_map>

#include "asm/cubin/cubin.hpp"
#include "asm/cubin/elf_layout.hpp"
#include "asm/cubin/info.hpp"
#include "asm/listing/code_section.hpp"
#include "asm/listing/line_tables.hpp"
#include "asm/listing/listing.hpp"
#include "asm/listing/references.hpp"
#include "asm/syntax/expression.hpp"

namespace warpwright::sass {
namespace {

constexpr int64_t most_zeros = int64_t{1} << 29;  // In the whole listing.
constexpr int64_t ambiguous = -1;

// (plus - minus + number) / divisor, where the first two are labels or tags, or are empty.
struct Value {
  std::string_view plus;
  std::string_view minus;
  int64_t number = 0;
  int64_t divisor = 1;
  Place place;
};

// A number that has to wait until all the code is encoded.
struct Fixup {
  uint32_t section;
  uint64_t offset;
  int bytes;
  Value value;
};

class ListingReader {
 public:
  ListingReader(std::string_view source, const std::string& name, const AssembleOptions& options,
                Module* kernels)
      : scanner_(source, name), options_(options), kernels_(kernels) {}

  Bytes read() {
    scanner_.next_statement();
    scanner_.accept_word(".cubin");
    read_header();
    while (scanner_.next_statement()) read_directive();
    for (const Fixup& fixup : fixups_) apply(fixup);
    if (target_of(elf_) != target_) {
      scanner_.fail(header_place_,
                    fmt::format("the flags are those of {}, not of {}", target_of(elf_), target_));
    }
    for (const auto& [index, section] : edited_) {
      declare_resources(elf_, index, section.kernel, *section.needs, Chip::of(target_));
    }
    update_line_tables();
    return write_elf(std::move(elf_));
  }

 private:
  using Setting = std::pair<std::string_view, std::function<void()>>;

  int64_t number() { return ExpressionParser(scanner_, nullptr).expression(); }
  int64_t bounded(int64_t most, std::string_view what) {
    return ExpressionParser(scanner_, nullptr).bounded(0, most, what);
  }

  template <class T>
  Setting plain(std::string_view name, T& field, int64_t most = std::numeric_limits<T>::max()) {
    return {name, [this, name, &field, most] {
              field = static_cast<T>(sizeof(T) == 8 && (most < 0 || most == INT64_MAX)
                                         ? number()
                                         : bounded(most, name));
            }};
  }

  // For a 64-bit field that will lie at `offset` in the current section.
  Setting symbolic(std::string_view name, uint64_t offset) {
    return {name, [this, offset] { add_fixup(offset, 8); }};
  }

  void read_settings(std::initializer_list<Setting> settings) {
    while (!scanner_.at_statement_end()) {
      const auto* setting = std::ranges::find_if(
          settings, [&](const Setting& known) { return scanner_.accept_word(known.first); });
      if (setting == settings.end()) {
        std::string known = "one of";
        for (const Setting& each : settings) known += fmt::format(" {}=", each.first);
        scanner_.fail_expecting(known);
      }
      scanner_.expect('=', "and a value");
      setting->second();
    }
  }

  void read_header() {
    header_place_ = scanner_.place();
    if (const int64_t version = number(); version != listing_version) {
      scanner_.fail(header_place_,
                    fmt::format("this listing has version {}, but this program reads version {}",
                                version, listing_version));
    }
    target_ = scanner_.word();
    if (kernels_ != nullptr) kernels_->target = target_;
    elf_ = {0, 0, 0, 0, 0, 0, sizeof(Elf64_Phdr), false, {{.alignment = 0}}};
    read_settings({plain("type", elf_.type), plain("os_abi", elf_.os_abi),
                   plain("abi_version", elf_.abi_version), plain("version", elf_.version),
                   plain("flags", elf_.flags), plain("section_names", elf_.section_names),
                   plain("segment_header_size", elf_.segment_header_size),
                   plain("headers_first", elf_.headers_first)});
  }

  Section& section() { return elf_.sections.back(); }
  uint32_t section_index() const { return elf_.sections.size() - 1; }

  void read_directive() {
    const Place where = scanner_.place();
    const Scanner::Position start = scanner_.position();
    const std::string_view name = scanner_.dotted_word();
    const auto is = [&](std::string_view directive, bool fits) {
      if (name == directive && !(fits && section().has_bytes() && section().alias == 0)) {
        scanner_.fail(where, fmt::format("{} does not belong in this kind of section", name));
      }
      return name == directive;
    };
    const bool holds_records =
        section().type == section_type::info || section().type == section_type::compat;
    const bool holds_data = !section().is_code() && section().type != section_type::symtab;

    if (is(".code", section().is_code() && section().data.empty())) return read_code();
    if (name == ".segment") {
      read_segment();
    } else if (name == ".section") {
      read_section();
    } else if (is(".symbol", section().type == section_type::symtab)) {
      read_symbol();
    } else if (is(".relocation", section().is_relocations())) {
      read_relocation();
    } else if (is(".info", holds_records)) {
      read_record();
    } else if (is(".string", holds_data)) {
      append_string(section().data, scanner_.quoted());
    } else if (is(".bytes", holds_data)) {
      read_bytes();
    } else if (is(".u32", holds_data) || is(".u64", holds_data)) {
      read_numbers(name == ".u32" ? 4 : 8);
    } else if (is(".zero", holds_data)) {
      const int64_t count = bounded(most_zeros - zeros_, "the number of zeros");
      zeros_ += count;
      section().data.resize(section().data.size() + count);
    } else {
      scanner_.rewind(start);
      scanner_.fail_expecting("a directive of a listing, such as .section");
    }
    scanner_.expect_statement_end();
  }

  void read_segment() {
    Segment& segment = elf_.segments.emplace_back();
    read_settings({plain("type", segment.type), plain("flags", segment.flags),
                   plain("first", segment.first_section), plain("last", segment.last_section),
                   plain("extra_file", segment.extra_file_bytes),
                   plain("extra_memory", segment.extra_memory_bytes),
                   plain("align", segment.alignment)});
  }

  void expect_number(size_t expected, std::string_view what) {
    const Place where = scanner_.place();
    const int64_t given = number();
    if (given == static_cast<int64_t>(expected)) return;
    scanner_.fail(where, fmt::format("this is {} {}, but is numbered {}", what, expected, given),
                  {"metadata refers to them by number, so keep all and add new ones at the end"});
  }

  void read_section() {
    expect_number(elf_.sections.size(), "section");
    Section& added = elf_.sections.emplace_back(Section{scanner_.quoted()});
    const auto read_type = [&] {
      const auto* known = std::ranges::find_if(
          section_type_names, [&](const auto& type) { return scanner_.accept_word(type.name); });
      added.type =
          known != std::end(section_type_names) ? known->type : bounded(UINT32_MAX, "type");
    };
    read_settings({{"type", read_type},
                   plain("flags", added.flags),
                   plain("link", added.link),
                   plain("info", added.info),
                   plain("align", added.alignment, largest_alignment),
                   plain("entry_size", added.entry_size),
                   plain("size", added.reserved),
                   plain("address", added.address),
                   plain("gap", added.gap, largest_gap),
                   plain("alias", added.alias, section_index() - 1)});
  }

  void read_symbol() {
    expect_number(elf_.symbols.size(), "symbol");
    const uint64_t entry = elf_.symbols.size() * sizeof(Elf64_Sym);
    ElfSymbol& symbol = elf_.symbols.emplace_back(ElfSymbol{scanner_.quoted()});
    read_settings({plain("type", symbol.type, 15), plain("binding", symbol.binding, 15),
                   plain("other", symbol.other), plain("section", symbol.section),
                   symbolic("value", entry + offsetof(Elf64_Sym, st_value)),
                   symbolic("size", entry + offsetof(Elf64_Sym, st_size))});
  }

  void read_relocation() {
    const Place where = scanner_.place();
    const uint64_t entry = section().data.size();
    Relocation relocation;
    const auto read_addend = [&] {
      if (section().type == section_type::rel) scanner_.fail(where, "only type=rela has addends");
      add_fixup(entry + offsetof(Elf64_Rela, r_addend), 8);
    };
    read_settings({symbolic("offset", entry),
                   plain("type", relocation.type),
                   plain("symbol", relocation.symbol),
                   {"addend", read_addend}});
    append_relocation(section(), relocation);
  }

  void read_record() {
    const Place where = scanner_.place();
    InfoRecord record;
    if (is_digit(scanner_.peek())) {
      record.attribute = bounded(UINT8_MAX, "the attribute");
    } else if (const AttributeKind* kind = attribute_kind(scanner_.word())) {
      record.attribute = kind->id;
    } else {
      scanner_.fail(where, "there is no attribute of this name", {"its number can stand for it"});
    }
    const bool words = scanner_.accept_word("words");
    const bool bytes = !words && scanner_.accept_word("bytes");
    if (words || bytes) {
      record.format = InfoRecord::Format::sized;
    } else if (!scanner_.at_statement_end()) {
      if (scanner_.accept_word("byte")) {
        record.format = InfoRecord::Format::byte;
      } else if (scanner_.accept_word("half")) {
        record.format = InfoRecord::Format::half;
      } else if (!scanner_.accept_word("flag")) {
        scanner_.fail_expecting("byte, half, words or bytes");
      }
      record.value = bounded(UINT16_MAX, "the value");
    }
    append_bytes(section().data, write_info({record}));
    if (!words && !bytes) return;

    const uint64_t payload = section().data.size();
    if (bytes) read_bytes();
    const size_t first_word = fixups_.size();
    if (words && !scanner_.at_statement_end()) read_numbers(4);
    if (record.attribute == attribute::indirect_branches) {
      note_branches(std::span(fixups_).subspan(first_word));
    }
    const uint64_t size = section().data.size() - payload;
    if (size > UINT16_MAX) scanner_.fail(where, "a record holds at most 65,535 bytes");
    store(section().data, payload - 2, static_cast<uint16_t>(size));
  }

  // Each entry has the branch, a word that is zero, a count, and that many targets.
  void note_branches(std::span<const Fixup> words) {
    while (words.size() >= 3) {
      const auto count = static_cast<size_t>(words[2].value.number);
      if (count > words.size() - 3) return;
      auto& targets = tables_.declared[words[0].value.plus];
      for (const Fixup& target : words.subspan(3, count)) targets.push_back(target.value.plus);
      words = words.subspan(3 + count);
    }
  }

  void read_bytes() {
    while (!scanner_.at_statement_end()) {
      const Place where = scanner_.place();
      const std::string_view digits = scanner_.word();
      if (digits.empty() || digits.size() % 2 != 0 ||
          std::ranges::any_of(digits, [](char c) { return hex_value(c) < 0; })) {
        scanner_.fail(where, "each byte must be two hexadecimal digits");
      }
      for (size_t at = 0; at < digits.size(); at += 2) {
        section().data.push_back(hex_value(digits[at]) * 16 + hex_value(digits[at + 1]));
      }
    }
  }

  void read_numbers(int bytes) {
    do {
      add_fixup(section().data.size(), bytes);
      section().data.resize(section().data.size() + bytes);
    } while (scanner_.accept_comma());
  }

  void add_fixup(uint64_t offset, int bytes) {
    const auto at_label = [&] { return scanner_.peek() == '.' || starts_name(scanner_.peek()); };
    Value value{.place = scanner_.place()};
    const Scanner::Position start = scanner_.position();
    const bool divided = scanner_.accept('(');
    if (at_label()) {
      value.plus = scanner_.dotted_word();
      if (scanner_.accept('-')) {
        if (!at_label()) scanner_.fail_expecting("a label");
        value.minus = scanner_.dotted_word();
      }
      if (scanner_.accept('+')) value.number = bounded(INT32_MAX, "the distance");
      if (divided) {
        scanner_.expect(')', "after the labels");
        scanner_.expect('/', "and a divisor");
        value.divisor = ExpressionParser(scanner_, nullptr).bounded(1, 16, "the divisor");
      }
    } else {
      scanner_.rewind(start);
      value.number = number();
    }
    fixups_.push_back({section_index(), offset, bytes, value});
    if ((section().flags & section_flag::allocate) != 0 && !value.plus.empty())
      note_table_entry(value);
  }

  // The passes must know where an indirect branch can go before they see the code.
  void note_table_entry(const Value& entry) {
    tables_.entries.push_back(entry.plus);
    if (tables_.labels.insert(entry.plus).second &&
        edited_labels_.contains(std::string(entry.plus))) {
      scanner_.fail(
          entry.place,
          fmt::format("'{}' is in edited code, so a table that holds it must come before that code",
                      entry.plus));
    }
  }

  void read_code() {
    CodeSection code = read_code_section(scanner_, target_, tables_, options_);
    const auto define = [&](const std::string& name, int64_t address) {
      const auto [entry, is_new] = addresses_.emplace(name, address);
      if (!is_new) entry->second = ambiguous;
    };
    for (size_t label = 0; label < code.kernel.labels.size(); ++label) {
      define(code.kernel.labels[label].name, code.encoded.addresses[label]);
    }
    define(code.kernel.name + std::string(end_suffix), code.encoded.code.size());
    section().data = std::move(code.encoded.code);
    if (kernels_ != nullptr) kernels_->kernels.push_back(code.kernel);
    if (!code.needs) return;
    if (!code.rows.empty()) rows_[section_index()] = std::move(code.rows);
    for (const Label& label : code.kernel.labels) edited_labels_.insert(label.name);
    code.kernel.statements = std::vector<Statement>();  // Only its name and place are still needed.
    edited_.emplace_back(section_index(), std::move(code));
  }

  void update_line_tables() {
    if (rows_.empty()) return;
    const MoveRow move = [&](uint32_t code_section, uint64_t offset) {
      const auto rows = rows_.find(code_section);
      return rows == rows_.end() ? offset : rows->second.lower_bound(offset)->second;
    };
    for (uint32_t index = 1; index < elf_.sections.size(); ++index) {
      if (is_line_table(elf_.sections[index])) move_rows(elf_, index, move);
    }
  }

  int64_t address_of(std::string_view name, const Place& where) const {
    if (name.empty()) return 0;
    const auto found = addresses_.find(std::string(name));
    if (found == addresses_.end()) {
      scanner_.fail(where, fmt::format("there is no label or tag '{}'", name),
                    {"if you deleted its instruction, delete this entry too"});
    }
    if (found->second == ambiguous) {
      scanner_.fail(where, fmt::format("'{}' is defined in more than one section", name));
    }
    return found->second;
  }

  void apply(const Fixup& fixup) {
    const Value& value = fixup.value;
    int64_t result =
        address_of(value.plus, value.place) - address_of(value.minus, value.place) + value.number;
    if (value.divisor != 1) result = static_cast<uint32_t>(result) / value.divisor;
    Section& patched = elf_.sections[fixup.section];
    if (patched.type == section_type::symtab) {
      ElfSymbol& symbol = elf_.symbols[fixup.offset / sizeof(Elf64_Sym)];
      const bool is_size = fixup.offset % sizeof(Elf64_Sym) == offsetof(Elf64_Sym, st_size);
      (is_size ? symbol.size : symbol.value) = result;
    } else if (fixup.bytes == 8) {
      store(patched.data, fixup.offset, result);
    } else if (result >= INT32_MIN && result <= UINT32_MAX) {
      store(patched.data, fixup.offset, static_cast<uint32_t>(result));
    } else {
      scanner_.fail(value.place, fmt::format("{:#x} does not fit in 32 bits", result));
    }
  }

  Scanner scanner_;
  const AssembleOptions& options_;
  Module* kernels_;
  std::string target_;
  Place header_place_;
  Elf elf_;
  std::vector<Fixup> fixups_;
  std::unordered_map<std::string, int64_t> addresses_;
  std::vector<std::pair<uint32_t, CodeSection>> edited_;
  JumpTables tables_;
  std::map<uint32_t, std::map<uint64_t, uint64_t>> rows_;  // Of edited sections.
  std::unordered_set<std::string> edited_labels_;
  int64_t zeros_ = 0;
};

}  // namespace

bool is_listing(std::string_view source, const std::string& name) {
  Scanner scanner(source, name);
  return scanner.next_statement() && scanner.accept_word(".cubin");
}

Bytes assemble_listing(std::string_view source, const std::string& name,
                       const AssembleOptions& options, Module* kernels) {
  return reporting_damage(name,
                          [&] { return ListingReader(source, name, options, kernels).read(); });
}

}  // namespace warpwright::sass
