// The typed C functions of the operations that a library declares.
#pragma once

#include "generator/pack/library.hpp"

namespace warpwright::pack {

// For the header, and for the source.
std::string declare_operations(const Library& library);
std::string define_operations(const Library& library);

}  // namespace warpwright::pack
