#include "harness/bench/floor.hpp"

#include <algorithm>

#include "harness/numbers.hpp"

namespace warpwright::harness {

double least_bytes(const Problem& problem) {
  const std::vector<Tensor> tensors = tensors_of(problem);
  double bytes = 0;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const runtime::Tensor& declared = problem.schema->tensors[index];
    if (declared.may_be_null && problem.scalar("beta") == 0) continue;  // It is not read.
    bytes += (declared.access == WW_UPDATE ? 2.0 : 1.0) * tensors[index].distinct().elements() *
             size_of(tensors[index].type);
  }
  return bytes;
}

double Ceilings::operations_per_us(const Problem& problem) const {
  const int64_t compute = problem.get("type_compute", WW_TYPE_F32);
  if (compute == WW_TYPE_F32_SPLIT) return tensor_per_us / 6;  // Six bf16 products.
  if (size_of(problem.type()) >= 4 && compute != WW_TYPE_TF32) return f32_per_us;
  return tensor_per_us * 2 / size_of(problem.type());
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
