#include "harness/bench/floor.hpp"

#include <algorithm>

#include "harness/numbers.hpp"

namespace warpwright::harness {

double least_bytes(const Problem& problem) {
  const auto bytes = [](const Layout& layout) {
    return static_cast<double>(layout.elements()) * size_of(layout.type);
  };
  return bytes(layout_of_a(problem)) + bytes(layout_of_b(problem)) + bytes(layout_of_d(problem)) +
         (problem.beta != 0 ? bytes(layout_of_c(problem)) : 0);
}

double Ceilings::operations_per_us(const Problem& problem) const {
  if (problem.type_compute == WW_TYPE_F32_SPLIT) return tensor_per_us / 6;  // Six bf16 products.
  if (problem.type_a == WW_TYPE_F32 && problem.type_compute == WW_TYPE_F32) return f32_per_us;
  return tensor_per_us * 2 / size_of(problem.type_a);
}

double Ceilings::floor_us(const Problem& problem) const {
  return std::max(problem.operations() / operations_per_us(problem),
                  least_bytes(problem) / bytes_per_us);
}

Ceilings ceilings_of(const Device& device) {
  // The emulator has no clocks, and poses as an H100.
  if (device.is_emulator()) return {66.9e6, 800e6, 3.0e6};
  const int major = device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int capability =
      10 * major + device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const double sm_cycles_per_us = device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                                  (device.attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000.0);
  const double bus_bytes_per_us = device.attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) /
                                  8.0 * 2 *
                                  device.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1000;
  // Operations in a cycle of one SM. Under its power limit an H100 sustains three quarters of its
  // nominal 4096, and a copy 89.5% of its bus. For other chips these are nominal figures.
  const double f32 = capability == 80 ? 128 : 256;
  const double tensor = capability == 80 ? 2048 : major == 9 ? 3061 : major == 10 ? 8192 : 1024;
  return {f32 * sm_cycles_per_us, tensor * sm_cycles_per_us, 0.895 * bus_bytes_per_us};
}

}  // namespace warpwright::harness
