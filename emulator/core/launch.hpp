// Runs one kernel to its end.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "emulator/core/lanes.hpp"

namespace warpwright::emulator {

class GlobalMemory;
class Kernel;
class Reporter;
struct Operation;
struct Warp;

using Extent = std::array<uint32_t, 3>;
constexpr uint64_t volume(const Extent& extent) {
  return uint64_t{extent[0]} * extent[1] * extent[2];
}
// The coordinates of an extent's element, x varying fastest.
constexpr Extent coordinates(uint64_t index, const Extent& extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

struct Launch {
  Extent grid{1, 1, 1};  // In blocks.
  Extent block{1, 1, 1};
  Extent cluster{1, 1, 1};
  uint32_t dynamic_shared_bytes = 0;
  bool dependent = false;           // It may start before the previous kernel has finished.
  bool cooperative = false;         // All its blocks are resident at once.
  std::vector<uint8_t> parameters;  // As the kernel lays them out.
};

// Called after each instruction, with the lanes that have executed it.
using Observer = std::function<void(const Warp&, const Operation&, LaneMask)>;

struct Settings {
  int sm_count = 132;
  uint64_t seed = 0;  // Decides the order of blocks and warps.
  // This many instructions with no store, barrier or exit are taken for an endless loop.
  uint64_t patience = 20'000'000;
  Observer observer;
  int threads = 1;  // Of the host. Results do not depend on it.
  // Blocks start by their index, as on a GPU. CUDA does not promise that, but CUB counts on it.
  bool blocks_in_order = false;
  std::string* printed = nullptr;  // Takes what the kernel prints.
  Reporter* reporter = nullptr;    // With none, the first fault ends the launch.
};

// The kernel's own assert has failed. what() has the lines that a GPU prints.
struct FailedAssertion : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Returns how many instructions the warps executed. Throws Error: Failure::bad_input for a launch
// that the driver would refuse, and Failure::check when the kernel breaks a rule. Or it throws
// FailedAssertion.
uint64_t run(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings);

}  // namespace warpwright::emulator
