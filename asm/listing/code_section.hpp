// One section of code in a listing: reading it, encoding it, and making the cubin follow an edit.
#pragma once

#include <unordered_map>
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
  // Likewise: where the rows of the line tables now belong, by their old offsets. Both ascend.
  std::map<uint64_t, uint64_t> rows;
};

// What the sections before the code say about its indirect branches.
struct JumpTables {
  std::unordered_set<std::string_view> labels;  // Those that the program's data holds.
  std::vector<std::string_view> entries;        // The same in their order, with repeats.
  // From .nv.info: each branch's table, by the branch's tag.
  std::unordered_map<std::string_view, std::vector<std::string_view>> declared;
};

// Reads from after `.code` to the next section.
CodeSection read_code_section(Scanner& scanner, const std::string& target, const JumpTables& tables,
                              const AssembleOptions& options);

// Raises the counts of registers and barriers as far as needed, and lists the exits anew.
void declare_resources(Elf& elf, uint32_t section, const Kernel& kernel, const Resources& needs,
                       const Chip& chip);

}  // namespace warpwright::sass
