// Executes a warp's instructions, with the checks that all of them share.
#pragma once

#include "emulator/core/machine.hpp"

namespace warpwright::emulator {

// A round has two phases. First the clusters run apart, on any number of threads, while global
// memory does not change. Then the warps that are parked before an instruction that reaches other
// blocks execute it, one after another. So the result depends only on the seed.
enum class Phase : uint8_t { apart, in_order };

// Runs a warp until its turn is over, or it has exited or parked, or all its paths wait.
void take_turn(Warp& warp, Phase phase);

}  // namespace warpwright::emulator
