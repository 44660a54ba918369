// The least time that a problem can take on a device.
#pragma once

#include "harness/device/device.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

// Each operand read or written once.
double least_bytes(const Problem& problem);

struct Ceilings {
  double f32_per_us = 0;     // Operations on the FFMA units.
  double tensor_per_us = 0;  // Operations on 16-bit operands.
  double bytes_per_us = 0;   // Of a copy.

  double operations_per_us(const Problem& problem) const;
  // The larger of operations over the peak rate and the least bytes over the bandwidth.
  double floor_us(const Problem& problem) const;
};

// From the device's clocks. An H100 SXM gives 66.9 and 800 TFLOP/s, and 3.0 TB/s.
Ceilings ceilings_of(const Device& device);

}  // namespace warpwright::harness
