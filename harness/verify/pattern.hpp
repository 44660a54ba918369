// Shows where an output is wrong. The shape of the damage usually names the fault.
#pragma once

#include <string>

#include "harness/oracle/oracle.hpp"

namespace warpwright::harness {

// Which matrices, rows and columns, the first few values, and a map. The rows and the columns are
// the last two axes. Each line ends in "\n".
std::string describe_wrong_elements(const Device& device, const std::string& name,
                                    const Tensor& result, CUdeviceptr expectations);

// Where the first few writes outside the output fell.
std::string describe_stray_elements(const Device& device, const std::string& name,
                                    const Tensor& result, Region buffer);

}  // namespace warpwright::harness
