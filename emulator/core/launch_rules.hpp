// The limits of an H100, and the launches that its driver refuses.
#pragma once

#include "emulator/core/launch.hpp"

namespace warpwright::emulator {

namespace limit {
inline constexpr uint32_t threads_per_block = 1024, threads_per_sm = 2048, blocks_per_sm = 32;
inline constexpr uint32_t registers_per_sm = 65536;
inline constexpr uint32_t shared_per_sm = 233'472, shared_per_block = 232'448,
                          shared_without_opt_in = 49'152;
inline constexpr uint32_t portable_cluster = 8, cluster = 16;
inline constexpr Extent block{1024, 1024, 64}, grid{0x7fffffff, 65535, 65535};
}  // namespace limit

// How many such blocks an SM holds; 0 when not even one fits.
int blocks_per_sm(const Kernel& kernel, uint64_t threads, uint64_t dynamic_shared_bytes);

// Throws Error.
void check_launch(const Kernel& kernel, const Launch& launch);

}  // namespace warpwright::emulator
