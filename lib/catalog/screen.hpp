// Compiles an operation's variants into the Screen and the Shortlists of format.hpp. Packing does
// that, and the runtime only for a catalog that is not current.
#pragma once

#include "lib/catalog/variant.hpp"

namespace warpwright::runtime {

struct CompiledScreen {
  std::string bytes;
  format::Stored<format::Screen> screen;
};

// The variants are of one operation and one catalog. Throws StatusError if one is wrong.
CompiledScreen compile_screen(std::span<const Variant* const> variants);

}  // namespace warpwright::runtime
