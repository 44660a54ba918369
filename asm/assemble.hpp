// The assembler's front door: text to cubin and back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "asm/cubin/bytes.hpp"
#include "asm/program.hpp"

namespace warpwright::sass {

struct AssembleOptions {
  bool debug_tables = true;  // Source lines and names, for the emulator and `check`.
  bool reschedule = false;   // Compute every control field afresh, pinned or not.
  bool check = true;         // Refuse code in which the checker finds a hazard.
};

// `name` stands for the source in errors and line tables. Throws Error. Safe on several threads.
Bytes assemble(std::string_view source, const std::string& name,
               const AssembleOptions& options = {});

struct DisassembleOptions {
  bool addresses = false;  // A comment with its offset before each instruction.
};

// Text that assemble() turns back into the same code, data and metadata.
std::string disassemble(ByteView cubin, const std::string& name,
                        const DisassembleOptions& options = {});

// The kernels of a source as they would be encoded: allocated, scheduled, and not yet checked.
Module compile(std::string_view source, const std::string& name);

// The code of a cubin as foreign kernels. A statement's place is its source line if the cubin has
// our tables, else the file is "<name>:<kernel>+0x<offset>".
Module decode_module(ByteView cubin, const std::string& name);

}  // namespace warpwright::sass
