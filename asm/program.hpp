// A SASS source as data: what the parser builds, the passes rewrite and the encoder reads.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "asm/isa/isa.hpp"
#include "support/error.hpp"

namespace warpwright::sass {

// A SourceLocation that is cheap to copy. Kernel::locate spells it out.
struct Place {
  int32_t file = 0;  // In Kernel::files.
  int32_t line = 0;  // 0 for what a pass added.
  int32_t column = 0;

  // For decoded code, which has no text.
  static constexpr int32_t no_file = -1;
  static constexpr Place at_offset(int32_t offset) { return {no_file, 0, offset}; }
};

// The control fields that the author set. Passes compute the others, and check these.
struct Pins {
  bool stall = false;
  bool yield = false;
  bool write_scoreboard = false;
  bool read_scoreboard = false;
  bool wait_mask = false;
  bool reuse = false;  // Of all operands together.

  static constexpr Pins all() { return {true, true, true, true, true, true}; }
  bool operator==(const Pins&) const = default;
};

// The register that an element of a variable occupies at one instruction.
struct Binding {
  Register name;
  int number = 0;
};

struct Statement {
  enum class Kind : uint8_t { instruction, raw, label };
  static constexpr int32_t unordered = -1;

  Kind kind = Kind::instruction;
  // For a raw word only `control` is meaningful, and replaces those bits of the word.
  Instruction instruction;
  Word raw;
  int32_t label = -1;  // The label that stands here, in Kernel::labels.
  Pins pinned;
  int32_t ordered_region = unordered;  // Statements with the same number keep their order.
  // In disassembled code, the name by which metadata refers to this instruction, in Kernel::labels.
  // Unlike a label it moves with the instruction, and nothing jumps to it.
  int32_t tag = -1;
  // In disassembled code, the offset at which a row of a line table found this instruction.
  int32_t was = -1;
  Place place;
  std::vector<Binding> bindings;  // From the allocator: each element that the instruction touches.

  bool is_label() const { return kind == Kind::label; }
};

// A declared register or vector of them. Register::variable is its index in Kernel::variables.
struct Variable {
  std::string name;  // Not unique: scopes may shadow.
  RegisterFile file = RegisterFile::general;
  int count = 1;
  std::optional<int> pin;  // The register of element 0; the others follow it.
  Place place;
  size_t declared_at = 0;     // The statement that followed its declaration in the source.
  std::vector<int> assigned;  // The allocator's choice for each element, or -1 if it is unused.
};

struct Label {
  std::string name;  // Not unique: scopes may shadow.
  // The program holds its address as data: it is in a jump table, or a call returns to it.
  bool address_taken = false;
};

struct Parameter {
  std::string name;
  std::string type;     // As written in .param.
  uint32_t offset = 0;  // In constant bank 0.
  uint32_t size = 0;
};

// One section of code. Parameters and shared names are already numbers in its operands. An operand
// with `label` set gets that label's address, added to its value, when the kernel is encoded.
struct Kernel {
  std::string name;
  Place place;
  std::vector<std::string> files;

  std::vector<Parameter> parameters;
  uint32_t shared_bytes = 0;          // Static, without the part that the system reserves.
  uint32_t local_bytes = 0;           // Of each thread.
  int threads = 0;                    // The most in a block; 0 when not declared.
  int max_registers = 255;            // As the hardware counts: two more than the code may name.
  std::array<uint32_t, 3> cluster{};  // Required of the launch, unless zero.

  std::vector<Variable> variables;
  std::vector<Label> labels;
  std::vector<Statement> statements;

  // Disassembled code, which has no variables. Its instructions keep their order, and it may hold
  // functions that the kernel calls.
  bool foreign = false;
  int declared_registers = 0;  // What the cubin of foreign code says it needs.
  // The labels that an indirect branch can reach, by the branch's tag. One that has no entry can
  // reach any label whose address is taken.
  std::map<int32_t, std::vector<int32_t>> jump_targets;

  SourceLocation locate(const Place& where) const {
    if (where.file == Place::no_file) {
      char digits[8];
      return {files.front() + "+0x" +
              std::string(digits, std::to_chars(digits, digits + 8, where.column, 16).ptr)};
    }
    if (where.line == 0) return {files.empty() ? name : files.front()};
    return {files[where.file], where.line, where.column};
  }
};

struct Module {
  std::string target;  // Such as "sm_90a".
  std::vector<Kernel> kernels;
};

}  // namespace warpwright::sass
