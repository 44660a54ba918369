// How a kernel's resources limit the warps on one sm_90 multiprocessor.
#pragma once

#include <algorithm>

namespace warpwright::sass {

// The hardware counts two registers more than the code names.
inline constexpr int hidden_registers = 2;
inline constexpr int most_registers = 255;
inline constexpr int most_warps = 64;

// Each of four schedulers has 512 registers a lane, and hands them out in eights.
constexpr int warps_by_registers(int registers) {
  return std::min(most_warps, 4 * (512 / ((std::max(registers, 1) + 7) / 8 * 8)));
}

// The most registers with which as many warps fit as with `registers`.
constexpr int registers_at_same_occupancy(int registers) {
  return std::min(most_registers, 512 / (warps_by_registers(registers) / 4) / 8 * 8);
}

}  // namespace warpwright::sass
