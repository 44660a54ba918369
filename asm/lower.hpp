// Runs the passes that a kernel needs before it can be encoded.
#pragma once

#include "asm/assemble.hpp"

namespace warpwright::sass {

// One table serves sm_90 and sm_90a. Throws at an instruction of the latter in code for the former.
void require_on_target(const Kernel& kernel, const std::string& target);

// Leaves only physical registers, and every control field set.
void lower(Kernel& kernel, const std::string& target, const AssembleOptions& options);

// Throws the checker's first error. Targets that it does not model pass unchecked.
void require_no_hazard(const Kernel& kernel, const std::string& target);

}  // namespace warpwright::sass
