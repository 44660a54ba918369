// A listing is the text of a whole cubin, as disassemble() prints it: see docs/editing.md.
#pragma once

#include "asm/assemble.hpp"

namespace warpwright::sass {

inline constexpr int listing_version = 1;

struct SectionTypeName {
  uint32_t type;
  std::string_view name;
};

inline constexpr SectionTypeName section_type_names[] = {{1, "progbits"},
                                                         {2, "symtab"},
                                                         {3, "strtab"},
                                                         {4, "rela"},
                                                         {7, "note"},
                                                         {8, "nobits"},
                                                         {9, "rel"},
                                                         {0x70000000, "info"},
                                                         {0x70000001, "callgraph"},
                                                         {0x70000086, "compat"}};

bool is_listing(std::string_view source, const std::string& name);

// If `kernels` is given, it receives the code as it was encoded.
Bytes assemble_listing(std::string_view source, const std::string& name,
                       const AssembleOptions& options, Module* kernels = nullptr);

}  // namespace warpwright::sass
