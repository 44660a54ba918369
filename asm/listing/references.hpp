// Finds the code addresses that a cubin holds as data, so that a listing can write them as labels.
#pragma once

#include <map>
#include <set>
#include <string>

#include "asm/cubin/elf.hpp"

namespace warpwright::sass {

// What is known about the addresses within one section of code.
class CodeNames {
 public:
  CodeNames(uint32_t section, std::string name, uint64_t size)
      : section_(section), name_(std::move(name)), size_(size) {}

  // The name of address 0, which stays there whatever is inserted.
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }
  bool is_position(uint64_t address) const { return address <= size_ && address % 16 == 0; }
  bool is_instruction(uint64_t address) const { return address < size_ && address % 16 == 0; }

  // Each makes up a name unless the address has one. A label names a position; a tag, an
  // instruction; a boundary is a label, or the fixed name of the section's start or end.
  const std::string& label(uint64_t address);
  const std::string& tag(uint64_t address);
  std::string boundary(uint64_t address);

  // Records why instructions must not move.
  void freeze(const std::string& reason) { frozen.insert(reason); }

  std::map<uint64_t, std::string> labels;
  std::map<uint64_t, std::string> tags;
  std::set<uint64_t> functions;          // Their first instructions.
  std::set<uint64_t> relocated_returns;  // Those that the linker supplies.
  std::set<uint64_t> taken;              // Addresses that data holds.
  std::set<uint64_t> rows;               // Those at which a row of a line table starts.
  std::map<uint64_t, std::vector<uint32_t>> jump_targets;  // Of each indirect branch.
  std::vector<uint32_t> own_constants;                     // The sections of its bank 2.
  std::set<std::string> frozen;
  std::string side_section;  // One that describes the code in a way that we cannot update.

 private:
  uint32_t section_;
  std::string name_;
  uint64_t size_;
};

// A number in a section, and the text that computes it from labels.
struct SymbolicField {
  int bytes = 4;
  std::string text;
};

struct References {
  std::map<uint32_t, CodeNames> code;                             // By section.
  std::map<std::pair<uint32_t, uint64_t>, SymbolicField> fields;  // By section and offset.

  CodeNames* code_in(uint32_t section);  // Null for a section of data.
  const SymbolicField* field_at(uint32_t section, uint64_t offset) const;
};

inline constexpr std::string_view end_suffix = ".end";  // After CodeNames::name.

// Looks at everything but the instructions. Throws Damaged.
References find_references(const Elf& elf);

// The ranges and steps of the unwinding tables. `starts` has the code section and the address that
// each relocation in `section` points to, by its offset.
void find_frame_references(const Elf& elf, uint32_t section,
                           const std::map<uint64_t, std::pair<uint32_t, uint64_t>>& starts,
                           References& references);

}  // namespace warpwright::sass
