// One section of code in a listing: reading it, encoding it, and making the cubin follow an edit.
#pragma once

#include <unordered_set>

#include "asm/assemble.hpp"
#include "asm/cubin/elf.hpp"
#include "asm/encode.hpp"
#include "asm/syntax/scanner.hpp"

namespace warpwright::sass {

struct CodeSection {
  Kernel kernel;
  EncodedKernel encoded;
  std::optional<Resources> needs;  // Measured if the code has been edited.
};

// Reads from after `.code` to the next section. Indirect branches may reach the labels `in_tables`.
CodeSection read_code_section(Scanner& scanner, const std::string& target,
                              const std::unordered_set<std::string_view>& in_tables,
                              const AssembleOptions& options);

// Raises the counts of registers and barriers as far as needed, and lists the exits anew.
void declare_resources(Elf& elf, uint32_t section, const Kernel& kernel, const Resources& needs);

}  // namespace warpwright::sass
