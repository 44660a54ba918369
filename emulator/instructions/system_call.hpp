// Calls to the functions that the driver supplies: printf, a failed assert, malloc and free.
#pragma once

#include "emulator/core/step.hpp"

namespace warpwright::emulator {

// Does for each active lane what the function at `address` does.
void system_call(Step& step, uint64_t address);

}  // namespace warpwright::emulator
