// Finds, without running it, where code relies on something that its control fields do not ensure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "asm/passes/code.hpp"

namespace warpwright::sass {

struct Finding {
  enum class Kind : uint8_t {
    missing_wait,
    short_stall,
    stale_reuse,
    resources,
    unproven_stall,  // This and the rest are warnings.
    unproven_wait,
    unchecked,
  };

  Kind kind = Kind::missing_wait;
  int node = 0;
  SourceLocation where;
  std::string message;
  std::vector<std::string> notes;

  bool is_error() const { return kind < Kind::unproven_stall; }
};

std::string_view to_string(Finding::Kind kind);

// In the order of the code. Registers must be physical.
std::vector<Finding> find_hazards(const Code& code);

}  // namespace warpwright::sass
