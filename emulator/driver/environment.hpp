// The WARPWRIGHT_EMULATOR_* variables, for programs that reach the emulator only as a driver.
#pragma once

#include "emulator/emulator.hpp"

namespace warpwright::emulator {

struct ReportPolicy;

// Each throws Error for a value that it cannot read.
Configuration configuration_from_environment();
ReportPolicy policy_from_environment();
std::vector<InjectedFailure> failures_from_environment();

}  // namespace warpwright::emulator
