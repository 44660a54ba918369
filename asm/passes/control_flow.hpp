// Builds the blocks and loops of a Code.
#pragma once

#include "asm/passes/code.hpp"

namespace warpwright::sass {

// A call leads into its function, and each return of that function leads behind the call.
void find_blocks(Code& code);

// Natural loops: those that can be entered only through their header.
void find_loops(Code& code);

}  // namespace warpwright::sass
