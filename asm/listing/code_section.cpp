#include "asm/listing/code_section.hpp"

#include <fmt/core.h>

#include "asm/cubin/info.hpp"
#include "asm/listing/decode.hpp"
#include "asm/lower.hpp"
#include "asm/syntax/statement_parser.hpp"

namespace warpwright::sass {
namespace {

constexpr uint64_t code_alignment = 128;

struct Freeze {
  std::optional<uint64_t> layout;  // Without it, not a bit may change.
  std::string reason;
  Place place;
};

uint64_t read_checksum(Scanner& scanner) { return ExpressionParser(scanner, nullptr).expression(); }

Freeze read_freeze(Scanner& scanner) {
  Freeze freeze{.place = scanner.place()};
  if (scanner.accept_word("layout")) {
    freeze.layout = read_checksum(scanner);
  } else if (!scanner.accept_word("code")) {
    scanner.fail_expecting("'layout' or 'code'");
  }
  freeze.reason = scanner.quoted();
  scanner.expect_statement_end();
  return freeze;
}

void require_allowed(const std::vector<Freeze>& freezes, const CodeSection& section) {
  const uint64_t layout = layout_checksum(section.encoded.code);
  for (const Freeze& freeze : freezes) {
    if (freeze.layout == layout) continue;
    const std::string& name = section.kernel.name;
    throw Error(section.kernel.locate(freeze.place),
                freeze.layout
                    ? fmt::format("the instructions of '{}' cannot move: {}", name, freeze.reason)
                    : fmt::format("the code of '{}' cannot change: {}", name, freeze.reason),
                {freeze.layout ? "operands, modifiers and control fields may still be edited"
                               : "such a section would go stale, and the driver may rely on it",
                 "to go ahead at your own risk, delete this line"});
  }
}

// A branch's record is believed only while the data still holds the table that it describes.
void note_jump_targets(Kernel& kernel, const JumpTables& tables) {
  std::unordered_map<std::string_view, int32_t> targets;
  for (int32_t index = 0; index < std::ssize(kernel.labels); ++index) {
    Label& label = kernel.labels[index];
    if (!tables.labels.contains(label.name)) continue;
    label.address_taken = true;
    targets[label.name] = index;
  }
  for (const Statement& statement : kernel.statements) {
    if (statement.tag < 0) continue;
    const auto record = tables.declared.find(kernel.labels[statement.tag].name);
    if (record == tables.declared.end()) continue;
    const auto& data = tables.entries;
    const auto& table = record->second;
    if (std::search(data.begin(), data.end(), table.begin(), table.end()) == data.end()) continue;
    for (const std::string_view name : table) {
      if (targets.contains(name)) kernel.jump_targets[statement.tag].push_back(targets[name]);
    }
  }
}

// A table's rows cannot change their order, so each goes to the first instruction that came from it
// or from a later one. What is left goes to the end of the code.
std::map<uint64_t, uint64_t> place_rows(const Kernel& kernel, uint64_t code_size) {
  std::map<uint64_t, uint64_t> rows;
  uint64_t address = 0;
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) continue;
    if (statement.was >= 0 && rows.lower_bound(statement.was) == rows.end()) {
      rows.emplace(statement.was, address);
    }
    address += instruction_bytes;
  }
  if (!rows.empty()) rows.emplace(UINT64_MAX, code_size);
  return rows;
}

// Returns how many threads a block may have, or 0 if the records do not say.
int update_kernel_records(Section& info, Section& text, bool old_format, const Resources& needs) {
  std::vector<InfoRecord> records = read_info(info.data);
  const auto find = [&](uint8_t id) {
    return std::ranges::find(records, id, &InfoRecord::attribute);
  };

  const auto exits = InfoRecord::of_words(attribute::exit_offsets, needs.exits);
  if (find(attribute::exit_offsets) == records.end()) records.push_back(exits);
  *find(attribute::exit_offsets) = exits;
  if (needs.exits.empty()) records.erase(find(attribute::exit_offsets));

  const auto barriers = static_cast<uint16_t>(needs.barriers);
  if (const auto record = find(attribute::barriers); record != records.end()) {
    record->value = std::max(record->value, barriers);
  } else if (old_format && barriers > (text.flags >> 20 & 0x1f)) {
    text.flags = (text.flags & ~uint64_t{0x1f << 20}) | uint64_t{barriers} << 20;
  } else if (!old_format && barriers > 0) {
    records.push_back({InfoRecord::Format::byte, attribute::barriers, barriers});
  }
  info.data = write_info(records);

  auto limit = find(attribute::required_threads);
  if (limit == records.end()) limit = find(attribute::max_threads);
  if (limit == records.end()) return 0;
  return static_cast<int>(std::min(1024U, limit->word(0) * limit->word(1) * limit->word(2)));
}

// Returns whether the count of the function at the start of `section` had to rise.
bool raise_register_count(Elf& elf, Section& info, uint32_t section, uint32_t count) {
  bool raised = false;
  std::vector<InfoRecord> records = read_info(info.data);
  for (InfoRecord& record : records) {
    if (record.attribute != attribute::register_count || record.word(0) >= elf.symbols.size())
      continue;
    const ElfSymbol& function = elf.symbols[record.word(0)];
    if (function.section != section || function.value != 0 || record.word(1) >= count) continue;
    store(record.payload, 4, count);
    raised = true;
  }
  if (raised) info.data = write_info(records);
  return raised;
}

}  // namespace

CodeSection read_code_section(Scanner& scanner, const std::string& target, const JumpTables& tables,
                              const AssembleOptions& options) {
  CodeSection section;
  Kernel& kernel = section.kernel;
  kernel.foreign = true;
  kernel.place = scanner.place();
  kernel.files = scanner.files();
  const std::string_view name = scanner.dotted_word();
  if (name.empty()) scanner.fail_expecting("the name of the code");
  kernel.name = name;
  const uint64_t original = read_checksum(scanner);
  scanner.expect_statement_end();

  Names names(scanner, kernel);
  StatementParser statements(scanner, names, kernel);
  statements.add_label(name, kernel.place);
  std::vector<Freeze> freezes;
  while (scanner.next_statement()) {
    if (statements.accept_statement()) continue;
    if (!scanner.accept_word(".frozen")) break;
    freezes.push_back(read_freeze(scanner));
  }
  const Scanner::Position end = scanner.position();
  if (scanner.next_statement() && !scanner.accept_word(".section")) {
    const Place where = scanner.place();
    scanner.fail(where,
                 fmt::format("'{}' cannot stand in disassembled code", scanner.dotted_word()),
                 {"such code uses numbered registers; a new one raises the kernel's count"});
  }
  scanner.rewind(end);
  names.finish();
  note_jump_targets(kernel, tables);

  const Isa* isa = find_isa(target);
  lower(kernel, target, options);
  section.encoded = encode(kernel, isa);
  Bytes& code = section.encoded.code;
  if (checksum(code) == original) return section;

  require_allowed(freezes, section);
  require_on_target(kernel, target);
  if (options.check) require_no_hazard(kernel, target);
  pad_with_nops(code, round_up(code.size(), code_alignment));
  section.rows = place_rows(kernel, code.size());
  if (isa != nullptr) section.needs = measure(kernel, *isa);
  return section;
}

void declare_resources(Elf& elf, uint32_t section, const Kernel& kernel, const Resources& needs,
                       const Chip& chip) {
  const auto refuse = [&](const std::string& why) {
    throw Error(
        kernel.locate(kernel.place),
        fmt::format("'{}' now needs {} registers, but {}", kernel.name, needs.registers, why),
        {"reuse a register that is free at that point"});
  };
  // The kernel's own USETMAXREG gives it registers beyond the count that it is launched with.
  const bool reconfigures = needs.reconfigured_registers != 0;
  if (reconfigures && needs.registers > needs.reconfigured_registers) {
    refuse(fmt::format("its USETMAXREG asks for {}", needs.reconfigured_registers));
  }
  Section& text = elf.sections[section];
  bool raised = false;
  int threads = 0;
  for (Section& info : elf.sections) {
    if (info.type != section_type::info) continue;
    if (info.info == section)
      threads = update_kernel_records(info, text, elf.abi_version < 8, needs);
    if (info.info == 0 && !reconfigures) {
      raised |= raise_register_count(elf, info, section, needs.registers);
    }
  }
  if (!raised) return;

  require_registers_fit(kernel, needs.registers, threads, chip);
  const bool is_kernel = std::ranges::any_of(elf.symbols, [&](const ElfSymbol& symbol) {
    return symbol.section == section && (symbol.other & ElfSymbol::entry) != 0;
  });
  if (!is_kernel) refuse("the kernels that call it were given fewer");
  if (text.info >> 24 != 0) text.info = (text.info & 0xffffff) | needs.registers << 24;
}

}  // namespace warpwright::sass
