// Makes operands, says what an output should be, and judges it. All data stay in device memory.
#pragma once

#include <vector>

#include "harness/device/library.hpp"

namespace warpwright::harness {

struct Region {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

class Oracle {
 public:
  // On the host it works on copies, and shares nothing with the kernels' tool chain.
  // The references of declared operations are the library's, and always run on the device.
  Oracle(Device& device, bool on_host, const Library* library = nullptr);

  const Library& library() const { return *library_; }
  // Leaves the padding as it is.
  void fill(Fill step);
  // Has the operation's reference write the inputs whose fill is "made".
  void make_inputs(Problem problem, const std::vector<Tensor>& tensors);
  // The Expectations of each output that has elements, given what each tensor holds before the
  // call.
  std::vector<Block> expect(const Problem& problem, const std::vector<Tensor>& tensors);
  // Gives each element its expected value, or else marks it as unwritten.
  void overwrite(const Tensor& result, CUdeviceptr expectations, bool with_value);
  // `buffer` holds the result, its padding and its guard bands. `guards` should be all poison.
  Tally judge(const Tensor& result, CUdeviceptr expectations, Region buffer,
              const std::vector<Region>& guards);
  // Reads the region, and so pushes all else out of the device's cache.
  void sweep(Region region);

 private:
  class Job;

  // Returns its workspace.
  Block run_reference(const Problem& problem, const std::vector<Tensor>& tensors);
  Block expect_product(const Problem& problem, std::vector<Tensor> tensors);

  Device& device_;
  bool on_host_;
  const Library* library_;
  Block tally_;
};

// The elements, by index.
std::vector<double> download_values(const Device& device, const Tensor& tensor);

}  // namespace warpwright::harness
