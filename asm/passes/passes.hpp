// The passes that turn a parsed kernel into one that can be encoded. docs/scheduling.md describes
// them.
#pragma once

#include <string_view>

#include "asm/program.hpp"

namespace warpwright::sass {

// Whether the passes and the checker know the timing of this target.
bool is_modelled(std::string_view target);

// Gives every named register a number. Throws Error, with what is live, when they do not fit.
void allocate_registers(Kernel& kernel, const Isa& isa);

// The passes below need physical registers.

// Reorders the instructions within each basic block.
void schedule(Kernel& kernel, const Isa& isa);

// Each sets the control fields that are not pinned, and may insert NOPs. Run them in this order.
void assign_scoreboards(Kernel& kernel, const Isa& isa);
void assign_stalls(Kernel& kernel, const Isa& isa);
void assign_reuse(Kernel& kernel, const Isa& isa);

// Unpins and clears the control fields, but for those that order something other than registers.
void release_controls(Kernel& kernel, const Isa& isa);

}  // namespace warpwright::sass
