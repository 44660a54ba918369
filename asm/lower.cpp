#include "asm/lower.hpp"

#include <fmt/core.h>

namespace warpwright::sass {

void lower(Kernel& kernel, const std::string& target, const AssembleOptions& options) {
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label() || (statement.pinned == Pins::all() && !options.reschedule)) continue;
    throw Error(kernel.locate(statement.place),
                fmt::format("control fields cannot be computed for {}", target),
                {"give them all, as in {= stall=6 write=0 wait=1,2}"});
  }
}

void require_no_hazard(const Kernel& /*kernel*/, const std::string& /*target*/) {}

}  // namespace warpwright::sass
