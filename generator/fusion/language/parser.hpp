// The language of expressions: Python's syntax with NumPy's names (docs/fusion.md).
#pragma once

#include "generator/fusion/language/program.hpp"

namespace warpwright::fusion {

enum class UnusedOperands : std::uint8_t { refused, allowed };

// Throws StatusError, which points at the column where it can.
Program parse(std::string_view text, std::vector<Declaration> operands,
              UnusedOperands unused = UnusedOperands::refused);

}  // namespace warpwright::fusion
