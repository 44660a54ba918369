// The emulator as a CUDA driver. Like the real one it is process-wide and safe on any thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "asm/isa/chip.hpp"
#include "emulator/core/launch.hpp"
#include "lib/driver.hpp"
#include "support/parallel.hpp"

namespace warpwright::emulator {

struct Configuration {
  const sass::Chip* chip = &sass::Chip::of("sm_90");  // Of every device.
  std::vector<int> sm_counts{132};                    // One for each device.
  uint64_t seed = 0;
  uint64_t memory_bytes = uint64_t{80} << 30;  // Of each device.
  uint64_t patience = Settings().patience;
  Observer observer;
  int threads = processor_count();
  bool blocks_in_order = false;
  std::shared_ptr<Reporter> reporter;
};

// Makes calls to one of the driver's functions fail.
struct InjectedFailure {
  std::string function;  // Such as "cuMemAlloc".
  CUresult result = CUDA_ERROR_UNKNOWN;
  int after = 0;  // How many calls succeed first.
  int times = 1;
};

struct Statistics {
  size_t allocations = 0;  // Those that exist now, on all devices.
  size_t libraries = 0;    // Likewise.
  uint64_t launches = 0;
  uint64_t instructions = 0;
};

// Work runs to its end within the call that submits it. A kernel that breaks a rule makes that call
// return CUDA_ERROR_LAUNCH_FAILED, for which get_error_string then gives the whole report.
const runtime::Driver& driver();

// Replaces the devices with new ones; every handle and pointer becomes invalid. Until this is
// called, the WARPWRIGHT_EMULATOR_* variables (docs/emulator.md) decide.
void reset(const Configuration& configuration = {});

// Throws Error for a function that the table lacks.
void inject(const InjectedFailure& failure);

Statistics statistics();

}  // namespace warpwright::emulator
