// The code and the launches that a chip's driver refuses.
#pragma once

#include <string>

#include "asm/isa/chip.hpp"
#include "emulator/core/launch.hpp"

namespace warpwright::emulator {

// Those that are the same on every chip.
namespace limit {
inline constexpr uint32_t portable_cluster = 8, cluster = 16;
inline constexpr Extent block{1024, 1024, 64}, grid{0x7fffffff, 65535, 65535};
}  // namespace limit

// The targets whose machine code the chip runs, the one that its driver prefers first.
std::vector<std::string> targets_of(const sass::Chip& chip);

// How many such blocks an SM holds; 0 when not even one fits.
int blocks_per_sm(const Kernel& kernel, uint64_t threads, uint64_t dynamic_shared_bytes);

// Throws Error.
void check_launch(const Kernel& kernel, const Launch& launch);

}  // namespace warpwright::emulator
