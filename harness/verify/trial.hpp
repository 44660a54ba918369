// One problem set up on the device: random operands amid poison, and what the result should be.
#pragma once

#include <string>

#include "harness/device/library.hpp"
#include "harness/oracle/oracle.hpp"

namespace warpwright::harness {

// A buffer, or several alike: poison, a guard band, the matrix, a guard band.
class Operand {
 public:
  Operand() = default;
  // The matrix starts `offset` bytes past a multiple of 256.
  Operand(Device& device, const Tensor& tensor, size_t offset, int copies);

  const Tensor& tensor() const { return tensor_; }
  Region buffer() const { return {*block_, bytes_}; }
  // Null if there are no elements.
  void* pointer(int copy) const;
  // Makes the other copies like the first.
  void replicate(const Device& device, int copies) const;

 private:
  Block block_;
  Tensor tensor_;
  size_t bytes_ = 0;
  size_t pitch_ = 0;
};

// Poisoned, with a guard band on either side.
class Workspace {
 public:
  Workspace(Device& device, size_t bytes);

  void attach_to(ww_gemm_args& args) const;
  std::vector<Region> guards() const;

 private:
  size_t bytes_;
  Operand operand_;
};

struct Placement {
  int copies = 1;  // Of every matrix, for timing with cold caches.
  // Pointers get no more alignment than the problem declares. Otherwise 16 bytes mean 256, as from
  // an allocator.
  bool least_alignment = true;
};

class Trial {
 public:
  Trial(Device& device, Oracle& oracle, const Problem& problem, Placement placement = {});

  const Problem& problem() const { return problem_; }
  const Inputs& inputs() const { return inputs_; }
  const Tensor& result() const { return d_.tensor(); }
  CUdeviceptr expectations() const { return *expectations_.at(error_growth_); }
  // Without a workspace.
  ww_gemm_args arguments(int copy = 0) const;

  // The steps of check(), for callers that launch in their own way. They concern the first copy.
  void reset_result() const;
  void set_bound(const Candidate& candidate) const;
  Tally judge(const std::vector<Region>& guards = {}) const;

  Tally check(const Contender& contender) const;
  // What is wrong with the result that was last judged, in a few lines.
  std::string diagnose(const Tally& tally) const;

 private:
  Operand make_operand(const Tensor& tensor, int alignment, int copies) const;
  void fill(const Operand& operand, uint32_t which) const;
  void plant(const Tensor& tensor, uint32_t which, uint64_t kept_bits) const;

  Device& device_;
  Oracle& oracle_;
  Problem problem_;
  Placement placement_;
  Operand a_, b_, c_, d_, bias_, scale_a_, scale_b_;
  Inputs inputs_;
  Block scalars_;
  // For each error growth that has been judged, and the one in force.
  mutable std::map<double, Block> expectations_;
  mutable double error_growth_ = 1;
};

}  // namespace warpwright::harness
