#include "emulator/reports/line_table.hpp"

#include <fnmatch.h>

#include <filesystem>

#include "asm/isa/isa.hpp"

namespace warpwright::emulator {
namespace {

class Cursor {
 public:
  explicit Cursor(sass::ByteView bytes) : bytes_(bytes) {}

  template <typename Number>
  Number fixed() {
    position += sizeof(Number);
    return sass::load<Number>(bytes_, position - sizeof(Number));
  }
  std::string_view string() {
    const std::string_view text = sass::load_string(bytes_, position);
    position += text.size() + 1;
    return text;
  }
  uint64_t leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = fixed<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return is_signed && byte >= 0x40 ? value | ~uint64_t{0x7f} << shift : value;
    }
    throw sass::Damaged("a number is too long");
  }

  uint64_t position = 0;

 private:
  sass::ByteView bytes_;
};

// The line-number machine of DWARF 2, which is the version that ptxas writes.
class LineProgram {
 public:
  LineProgram(const sass::Elf& elf, const sass::Section& lines, uint32_t code_section,
              std::map<uint64_t, Frames>& rows)
      : cursor_(lines.data), rows_(rows) {
    for (const auto& relocation : sass::relocations_of(elf, &lines - elf.sections.data())) {
      if (relocation.symbol >= elf.symbols.size()) continue;
      const sass::ElfSymbol& symbol = elf.symbols[relocation.symbol];
      if (symbol.section == code_section)
        starts_[relocation.offset] = symbol.value + relocation.addend;
    }
    // A linked cubin has a unit for each of its objects.
    while (cursor_.position < lines.data.size()) {
      const uint64_t length = cursor_.fixed<uint32_t>(), end = cursor_.position + length;
      read_header();
      while (cursor_.position < end) execute(cursor_.fixed<uint8_t>());
    }
  }

 private:
  enum Opcode : uint8_t {
    extended,
    copy,
    advance_pc,
    advance_line,
    set_file,
    const_add_pc = 8,
    fixed_advance_pc
  };
  // inlined_call is NVIDIA's. Its operand numbers the row of the call, from 1 in each sequence.
  enum Extended : uint8_t { end_sequence = 1, set_address, inlined_call = 0x90 };

  struct Row {
    uint64_t file = 1, line = 1, caller = 0;
  };

  void read_header() {
    if (cursor_.fixed<uint16_t>() > 3) throw sass::Damaged("the header has a later layout");
    const uint64_t length = cursor_.fixed<uint32_t>(), program = cursor_.position + length;
    address_step_ = cursor_.fixed<uint8_t>();
    cursor_.fixed<uint8_t>();  // Whether a row starts a statement.
    line_base_ = cursor_.fixed<int8_t>();
    line_range_ = cursor_.fixed<uint8_t>();
    if (line_range_ == 0) throw sass::Damaged("the range of lines is empty");
    operand_counts_.assign(std::max<uint8_t>(cursor_.fixed<uint8_t>(), 1), 0);
    for (uint8_t& count : std::span(operand_counts_).subspan(1)) count = cursor_.fixed<uint8_t>();
    std::vector<std::filesystem::path> folders(1);
    for (std::string_view name; !(name = cursor_.string()).empty();) folders.emplace_back(name);
    files_.assign(1, "");
    for (std::string_view name; !(name = cursor_.string()).empty();) {
      const uint64_t folder = cursor_.leb128();
      files_.push_back((folders[folder < folders.size() ? folder : 0] / name).lexically_normal());
      cursor_.leb128();  // The file's time,
      cursor_.leb128();  // and its size.
    }
    cursor_.position = program;
  }

  void execute(uint8_t opcode) {
    const int first_special = static_cast<int>(operand_counts_.size());
    if (opcode >= first_special) {
      address_ += (opcode - first_special) / line_range_ * address_step_;
      row_.line += line_base_ + (opcode - first_special) % line_range_;
      return emit();
    }
    switch (opcode) {
      case extended:
        return execute_extended();
      case copy:
        return emit();
      case advance_pc:
        address_ += cursor_.leb128() * address_step_;
        return;
      case advance_line:
        row_.line += cursor_.leb128(true);
        return;
      case set_file:
        row_.file = cursor_.leb128();
        return;
      case const_add_pc:
        address_ += (255 - first_special) / line_range_ * address_step_;
        return;
      case fixed_advance_pc:
        address_ += cursor_.fixed<uint16_t>();
        return;
      default:
        for (int left = operand_counts_[opcode]; left > 0; --left) cursor_.leb128();
    }
  }

  void execute_extended() {
    const uint64_t length = static_cast<uint32_t>(cursor_.leb128()),
                   end = cursor_.position + length;
    const auto opcode = cursor_.fixed<uint8_t>();
    if (opcode == end_sequence) {
      sequence_.clear();
      row_ = {};
      is_ours_ = false;
    } else if (opcode == set_address) {
      const auto start = starts_.find(cursor_.position);
      is_ours_ = start != starts_.end();
      if (is_ours_) address_ = start->second + cursor_.fixed<uint64_t>();
    } else if (opcode == inlined_call) {
      row_.caller = cursor_.leb128();
    }
    cursor_.position = end;
  }

  void emit() {
    if (!is_ours_) return;
    if (row_.caller > sequence_.size()) row_.caller = 0;
    sequence_.push_back(row_);
    Frames& frames = rows_[address_] = {};
    constexpr size_t deepest = 256;
    for (uint64_t each = sequence_.size(); each != 0 && frames.size() < deepest;) {
      const Row& row = sequence_[each - 1];
      if (row.line != 0 && row.file < files_.size()) {
        frames.push_back({files_[row.file], static_cast<int>(row.line)});
      }
      each = row.caller;
    }
  }

  Cursor cursor_;
  std::map<uint64_t, Frames>& rows_;
  std::map<uint64_t, uint64_t> starts_;  // The operands of set_address that lead into the kernel.

  int address_step_ = 1, line_range_ = 1;
  int8_t line_base_ = 0;
  std::vector<uint8_t> operand_counts_;  // By standard opcode.
  std::vector<std::string> files_;

  bool is_ours_ = false;
  uint64_t address_ = 0;
  Row row_;
  std::vector<Row> sequence_;
};

// Where NVIDIA's installer, conda, pip and Debian put CUDA's headers, and Triton its library.
bool is_in_toolkit(const SourceLocation& frame) {
  constexpr const char* patterns[] = {"/usr/local/cuda*", "*/targets/*-linux/include/*",
                                      "*/include/cccl/*", "*/site-packages/nvidia/*",
                                      "/usr/include/*",   "*/triton/language/*"};
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, frame.file.c_str(), 0) == 0; });
}

}  // namespace

LineTable::LineTable(const sass::Elf& elf, const sass::CubinKernel& kernel) {
  for (uint64_t index = 0; index < kernel.debug.lines.size(); ++index) {
    const SourceLocation where = kernel.debug.location(index * sass::instruction_bytes);
    rows_[index * sass::instruction_bytes] = where.file.empty() ? Frames{} : Frames{where};
  }
  const sass::Section* lines = elf.find_section(".debug_line");
  if (lines == nullptr || !kernel.debug.lines.empty()) return;
  try {
    const LineProgram program(elf, *lines, kernel.section, rows_);
  } catch (const sass::Damaged&) {
    rows_.rbegin()->second.clear();  // Where that row ends is unknown.
  }
  for (auto& [offset, frames] : rows_) {
    if (!std::ranges::all_of(frames, is_in_toolkit)) std::erase_if(frames, is_in_toolkit);
  }
}

}  // namespace warpwright::emulator
