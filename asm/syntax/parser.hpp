// SASS text to a Module. docs/sass.md describes the language.
#pragma once

#include <string>
#include <string_view>

#include "asm/program.hpp"

namespace warpwright::sass {

// `name` stands for the source in errors. Checks syntax and names, but not whether the target has
// such instructions. Throws Error.
Module parse(std::string_view source, const std::string& name);

}  // namespace warpwright::sass
