#include "asm/listing/line_tables.hpp"

#include <map>
#include <optional>

#include "asm/listing/leb128.hpp"

namespace warpwright::sass {
namespace {

// A table is a program for DWARF 2's line machine. These are the opcodes that move its address.
enum Opcode : uint8_t { extended = 0, advance_pc = 2, const_add_pc = 8, fixed_advance_pc = 9 };
enum Extended : uint8_t { end_sequence = 1, set_address = 2 };

class Rewriter {
 public:
  Rewriter(const Elf& elf, uint32_t table, const MoveRow& move)
      : elf_(elf), in_(elf.sections[table].data), move_(move) {
    for (const Section& section : elf.sections) {
      if (!section.is_relocations() || section.info != table) continue;
      for (const Relocation& each : read_relocations(section)) relocations_[each.offset] = each;
    }
    while (position_ < in_.size()) rewrite_unit();
  }

  const Bytes& bytes() const { return out_; }

  uint64_t new_position(uint64_t old_position) const {
    return old_position + std::prev(growth_.upper_bound(old_position))->second;
  }

 private:
  void rewrite_unit() {
    const uint64_t start = position_, new_start = out_.size();
    const uint64_t end = start + 4 + slice(in_, start + 4, load<uint32_t>(in_, start)).size();
    line_range_ = load<uint8_t>(in_, start + 13);
    first_special_ = load<uint8_t>(in_, start + 14);
    if (load<uint16_t>(in_, start + 4) > 3 || load<uint8_t>(in_, start + 10) != 1 ||
        line_range_ == 0 || first_special_ <= fixed_advance_pc) {
      throw Damaged("a line table has an unknown header");
    }
    operand_counts_ = slice(in_, start + 14, first_special_);
    position_ = start + 10 + load<uint32_t>(in_, start + 6);
    keep_from(start);
    while (position_ < end) rewrite_operation();
    store<uint32_t>(out_, new_start, out_.size() - new_start - 4);
  }

  void rewrite_operation() {
    const uint64_t start = position_;
    const auto opcode = load<uint8_t>(in_, position_++);
    uint64_t step = 0;
    if (opcode >= first_special_ || opcode == const_add_pc) {
      step = ((opcode == const_add_pc ? 255 : opcode) - first_special_) / line_range_;
    } else if (opcode == advance_pc) {
      step = read_leb128(in_, position_);
    } else if (opcode == fixed_advance_pc) {
      step = load<uint16_t>(in_, position_);
      position_ += 2;
    } else if (opcode == extended) {
      read_extended();
    } else {
      for (int left = operand_counts_[opcode]; left > 0; --left) read_leb128(in_, position_);
    }
    const uint64_t new_step = advance(step);
    if (new_step == step) return keep_from(start);
    out_.push_back(advance_pc);
    append_leb128(out_, new_step);
    // A special opcode also steps the line and adds a row, and is left with only that to do.
    if (opcode >= first_special_) out_.push_back(opcode - step * line_range_);
    growth_[position_] = std::ssize(out_) - static_cast<int64_t>(position_);
  }

  void read_extended() {
    const uint64_t length = read_leb128(in_, position_);
    const auto opcode = load<uint8_t>(slice(in_, position_, length), 0);
    if (opcode == end_sequence) code_.reset();
    if (opcode == set_address) start_sequence(position_ + 1);
    position_ += length;
  }

  void start_sequence(uint64_t operand) {
    const auto found = relocations_.find(operand);
    if (found == relocations_.end() || found->second.symbol >= elf_.symbols.size()) {
      throw Damaged("a line table starts at an absolute address");
    }
    const ElfSymbol& symbol = elf_.symbols[found->second.symbol];
    if (symbol.value != 0 || found->second.addend != 0 || load<uint64_t>(in_, operand) != 0) {
      throw Damaged("a line table starts within a section");
    }
    code_ = symbol.section;
    old_address_ = new_address_ = 0;
  }

  // Returns the step that takes the place of this one.
  uint64_t advance(uint64_t step) {
    if (step == 0 || !code_) return step;
    old_address_ += step;
    const uint64_t before = new_address_;
    new_address_ = move_(*code_, old_address_);
    return new_address_ - before;
  }

  void keep_from(uint64_t start) { append_bytes(out_, slice(in_, start, position_ - start)); }

  const Elf& elf_;
  ByteView in_;
  const MoveRow& move_;
  std::map<uint64_t, Relocation> relocations_;  // By their position in the table.
  uint64_t position_ = 0;
  Bytes out_;
  std::map<uint64_t, int64_t> growth_{{0, 0}};  // How far the bytes from each position on moved.

  uint8_t line_range_ = 1;
  uint8_t first_special_ = 0;
  ByteView operand_counts_;  // By standard opcode.

  std::optional<uint32_t> code_;  // The section that the current sequence describes.
  uint64_t old_address_ = 0;
  uint64_t new_address_ = 0;
};

}  // namespace

bool is_line_table(const Section& section) {
  return section.name == ".debug_line" || section.name == ".nv_debug_line_sass";
}

void for_each_row(const Elf& elf, uint32_t table,
                  const std::function<void(uint32_t code_section, uint64_t offset)>& visit) {
  const MoveRow stay = [&](uint32_t code_section, uint64_t offset) {
    visit(code_section, offset);
    return offset;
  };
  const Rewriter walk(elf, table, stay);
}

void move_rows(Elf& elf, uint32_t table, const MoveRow& move) {
  const Rewriter rewriter(elf, table, move);
  for (Section& section : elf.sections) {
    if (!section.is_relocations() || section.info != table) continue;
    const std::vector<Relocation> relocations = read_relocations(section);
    section.data.clear();
    for (Relocation relocation : relocations) {
      relocation.offset = rewriter.new_position(relocation.offset);
      append_relocation(section, relocation);
    }
  }
  elf.sections[table].data = rewriter.bytes();
}

}  // namespace warpwright::sass
