// What selection knows about a GPU.
#pragma once

#include <warpwright/warpwright.h>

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

// Whether code for `target` ("sm_90a", "sm_80", "compute_80") runs on that capability (90).
// Throws StatusError if it is no target.
bool target_runs_on(std::string_view target, int compute_capability);

}  // namespace warpwright::runtime
