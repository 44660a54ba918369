#include "harness/bench/floor.hpp"

#include <algorithm>

#include "harness/device/status.hpp"
#include "harness/numbers.hpp"
#include "harness/settings.hpp"
#include "lib/device.hpp"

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
  if (dtype_of(problem) == "e4m3_block") return tensor_per_us * 2;
  if (size_of(problem.type()) >= 4 && compute != WW_TYPE_TF32) return f32_per_us;
  return tensor_per_us * 2 / size_of(problem.type());
}

double Ceilings::floor_us(const Problem& problem) const {
  return std::max(problem.operations() / operations_per_us(problem),
                  least_bytes(problem) / bytes_per_us);
}

Ceilings ceilings_of(const Device& device) {
  const ww_device_info info =
      reporting_status([&] { return runtime::query_device(device.driver(), 0); });
  // A multiply-add is two operations.
  const double operations = 2.0 * info.sm_count * static_cast<double>(info.clock_mhz);
  return {operations * static_cast<double>(info.ffma_per_cycle),
          operations * static_cast<double>(info.tensor_per_cycle),
          1000.0 * static_cast<double>(info.bytes_per_ns)};
}

}  // namespace warpwright::harness
