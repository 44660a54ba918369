// Instructions as text, in nvdisasm's spelling wherever that loses nothing.
#pragma once

#include <string>

#include "asm/program.hpp"

namespace warpwright::sass {

// `kernel` supplies the names of variables and labels, and may be null if there are none.
std::string to_string(Register reg, const Kernel* kernel = nullptr);

// "@P0 FFMA R0, R1.reuse, R2, R0": no control fields and no semicolon.
std::string to_string(const Instruction& instruction, const Kernel* kernel = nullptr);

// Appends a line for each statement, with all its control fields.
void print_statements(std::string& out, const Kernel& kernel, bool addresses = false);

}  // namespace warpwright::sass
