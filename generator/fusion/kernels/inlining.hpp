// An element-wise expression as a block of PTX, to be pasted into another kernel.
#pragma once

#include "generator/fusion/kernels/arithmetic.hpp"

namespace warpwright::fusion {

// The program's operands are f32 tensors. In the block, `{{name}}` stands for the .f32 register of
// each. Throws StatusError for what is not element-wise.
std::string write_inline_ptx(const Program& program, Precision precision);

}  // namespace warpwright::fusion
