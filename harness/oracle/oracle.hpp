// Makes operands, says what an output should be, and judges it. All data stay in device memory.
#pragma once

#include <vector>

#include "harness/device/device.hpp"
#include "harness/oracle/steps.hpp"
#include "harness/problem.hpp"

namespace warpwright::harness {

struct Inputs {
  Tensor a, b, c, bias, scale_a, scale_b;
};

struct Region {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

class Oracle {
 public:
  // On the host it works on copies, and shares nothing with the kernels' tool chain.
  Oracle(Device& device, bool on_host);

  // Leaves the padding as it is.
  void fill(Fill step);
  void expect(const Problem& problem, const Inputs& inputs, CUdeviceptr expectations);
  void blank(const Tensor& result, CUdeviceptr expectations);
  // `buffer` holds the result, its padding and its guard bands. `guards` should be all poison.
  Tally judge(const Tensor& result, CUdeviceptr expectations, Region buffer,
              const std::vector<Region>& guards);
  // Reads the region, and so pushes all else out of the device's cache.
  void sweep(Region region);

 private:
  class Job;

  Device& device_;
  bool on_host_;
  Block tally_;
};

// The elements, by index.
std::vector<double> download_values(const Device& device, const Tensor& tensor);

}  // namespace warpwright::harness
