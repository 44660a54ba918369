// A kernel's body after the passes, with ways to find its instructions.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "asm/passes/check.hpp"
#include "asm/passes/passes.hpp"
#include "asm/syntax/parser.hpp"

namespace warpwright::sass {

inline const Isa& hopper() { return Isa::of("sm_90a"); }

// The body's first line is line 1.
inline Kernel parse_body(const std::string& body) {
  Kernel kernel = parse(".target sm_90a\n.kernel test\n" + body + "\n", "test.sass").kernels.at(0);
  for (Statement& statement : kernel.statements) statement.place.line -= 2;
  return kernel;
}

inline void assign_controls(Kernel& kernel) {
  assign_scoreboards(kernel, hopper());
  assign_stalls(kernel, hopper());
  assign_reuse(kernel, hopper());
}

// Each on a line of its own.
inline std::string findings_in(const Kernel& kernel, bool with_warnings = true) {
  std::string text;
  for (const Finding& finding : find_hazards(Code(kernel, hopper()))) {
    if (!finding.is_error() && !with_warnings) continue;
    text += std::to_string(finding.where.line) + ": " + finding.message + "\n";
  }
  return text;
}

class Compiled {
 public:
  enum Order { as_written, scheduled };

  explicit Compiled(const std::string& body, Order order = as_written) : kernel(parse_body(body)) {
    allocate_registers(kernel, hopper());
    if (order == scheduled) schedule(kernel, hopper());
    assign_controls(kernel);
    EXPECT_EQ(findings_in(kernel), "");
  }

  // Among the statements, of the first instruction of this opcode after `skip` others.
  size_t position(std::string_view opcode, int skip = 0) const {
    for (size_t index = 0; index < kernel.statements.size(); ++index) {
      if (kernel.statements[index].instruction.opcode == opcode && skip-- == 0) return index;
    }
    throw std::out_of_range(std::string(opcode));
  }
  const Instruction& at(std::string_view opcode, int skip = 0) const {
    return kernel.statements[position(opcode, skip)].instruction;
  }
  int number(std::string_view opcode, int operand, int skip = 0) const {
    return at(opcode, skip).operands.at(operand).base.value_or(Register()).index;
  }

  Kernel kernel;
};

inline std::string repeat(const std::string& text, int count) {
  std::string result;
  for (int index = 0; index < count; ++index) {
    std::string copy = text;
    for (size_t at = copy.find('#'); at != std::string::npos; at = copy.find('#')) {
      copy.replace(at, 1, std::to_string(index));
    }
    result += copy + "\n";
  }
  return result;
}

}  // namespace warpwright::sass
