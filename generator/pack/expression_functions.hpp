// The C functions of a library's named expressions.
#pragma once

#include "generator/pack/library.hpp"

namespace warpwright::pack {

// For the header, and for the source.
std::string declare_expressions(const Library& library);
std::string define_expressions(const Library& library);

}  // namespace warpwright::pack
