// What selection knows about a GPU.
#pragma once

#include <warpwright/warpwright.h>

#include <array>
#include <string_view>
#include <vector>

#include "lib/driver.hpp"

namespace warpwright::runtime {

using DeviceInfo = ww_device_info;

// Each throws StatusError.
DeviceInfo query_device(const Driver& driver, CUdevice device);
DeviceInfo known_device(std::string_view model);

std::vector<DeviceInfo> known_devices();
// A known device of that capability, else of the nearest.
DeviceInfo typical_device(int compute_capability);

// With a typical device's rates where it has none, as from a program that is older than they.
DeviceInfo with_rates(DeviceInfo device);
// The device, as it would be with the instructions and the limit of shared memory of an earlier
// chip. It keeps its own rates, and gets a name of its own, so that it shares no tuning.
DeviceInfo posing_as(DeviceInfo device, int compute_capability);

// What expressions know of it.
inline constexpr std::size_t device_input_count = 10;
inline std::array<std::int64_t, device_input_count> inputs_of(const DeviceInfo& device) {
  return {device.sm_count,        device.compute_capability,  device.shared_bytes,
          device.l2_bytes,        device.shared_bytes_per_sm, device.clock_mhz,
          device.bytes_per_ns,    device.ffma_per_cycle,      device.mma_per_cycle,
          device.tensor_per_cycle};
}

// Whether code for `target` ("sm_90a", "sm_80", "compute_80") runs on that capability (90).
// Throws StatusError if it is no target.
bool target_runs_on(std::string_view target, int compute_capability);

}  // namespace warpwright::runtime
