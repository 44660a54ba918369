// A program's kernels, as LLVM IR.
#pragma once

#include "generator/fusion/language/program.hpp"
#include "lib/fusion/form.hpp"

namespace warpwright::fusion {

// For rows and columns.
std::string write_sweep(const Program& program, const LoopForm& form, const std::string& name);
std::string write_short_rows(const Program& program, const LoopForm& form, const std::string& name);
std::string write_tiles(const Program& program, const LoopForm& form, const std::string& name);

// A few forms, fastest first, of which one can run any call.
std::vector<LoopForm> prebuilt_forms(const Program& program);

}  // namespace warpwright::fusion
