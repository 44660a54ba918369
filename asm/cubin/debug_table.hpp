// Source lines and names, which the assembler keeps in the section .warpwright.debug.<kernel>.
#pragma once

#include <string>
#include <vector>

#include "asm/cubin/bytes.hpp"
#include "support/error.hpp"

namespace warpwright::sass {

inline constexpr std::string_view debug_section_prefix = ".warpwright.debug.";

struct DebugTable {
  struct Line {
    uint32_t file = 0;  // In `files`.
    uint32_t line = 0;  // 0 for an instruction that the assembler added.
  };
  // From the instruction at `begin` to the one before `end`, `name` is in register `where`. The
  // range spans the instructions that mention the name, so ranges in one register may overlap.
  struct RegisterName {
    std::string name;   // "tid" or "sum[5]".
    std::string where;  // "R7", "UR4", "P0" or "UP0".
    uint32_t begin = 0;
    uint32_t end = 0;
  };
  struct Parameter {
    std::string name;
    std::string type;  // As in .param.
  };

  std::vector<std::string> files;
  std::vector<Line> lines;  // One for each instruction.
  std::vector<RegisterName> registers;
  std::vector<Parameter> parameters;

  // Has no file when the table does not know.
  SourceLocation location(uint64_t code_offset) const;
};

Bytes write_debug_table(const DebugTable& table, ByteView code);

// Empty for a version that we do not know, or if the code has been edited since. Throws Damaged.
DebugTable read_debug_table(ByteView section, ByteView code);

}  // namespace warpwright::sass
