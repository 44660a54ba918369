// A fault with all that a user needs in order to find it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "emulator/core/fault.hpp"
#include "emulator/core/launch.hpp"
#include "emulator/reports/line_table.hpp"

namespace warpwright::emulator {

// By Kind, as reports and suppression files spell them.
inline constexpr std::array<std::string_view, 12> kind_names = {
    "out-of-bounds", "misaligned",   "uninitialized", "race", "missing-fence", "missing-wait",
    "early-access",  "early-signal", "deadlock",      "trap", "illegal",       "unsupported"};

// An instruction of a kernel.
struct Site {
  static Site at(const Kernel& kernel, uint32_t offset);

  uint32_t offset = 0;
  std::string instruction;  // Empty outside the code.
  Frames frames;
};

// "0x1a0 `LDS R4, [R2]` (scan.cuh:12, inlined at main.cu:40)"
std::string to_string(const Site& site);

struct Report {
  struct Note {
    std::string text;
    std::optional<Site> site;
  };

  Report(const Fault& fault, const Warp& warp, int lane, uint32_t offset);

  Error as_error() const;
  nlohmann::json as_json() const;

  Kind kind;
  std::string message;
  std::string symbol;  // Of the kernel, as the cubin has it.
  Site site;
  Extent block, thread;
  int warp, lane;
  std::vector<Note> notes;
};

// "(1, 0, 0)"
std::string to_string(const Extent& index);
// "scale<float>(float*, int)" for a C++ kernel's symbol.
std::string demangled(const std::string& symbol);

}  // namespace warpwright::emulator
