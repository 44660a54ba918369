// One problem set up on the device: random operands amid poison, and what each output should be.
#pragma once

#include <string>

#include "harness/oracle/oracle.hpp"

namespace warpwright::harness {

// A buffer, or several alike: poison, a guard band, the tensor, a guard band.
class Operand {
 public:
  // The tensor starts `offset` bytes past a multiple of 256.
  Operand(Device& device, const Tensor& tensor, size_t offset, int copies);

  const Tensor& tensor() const { return tensor_; }
  Region buffer() const { return {block_ ? *block_ : 0, bytes_}; }
  // Null if there are no elements.
  void* pointer(int copy) const { return reinterpret_cast<void*>(tensor_.address + copy * pitch_); }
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

  void attach_to(Arguments& args) const;
  std::vector<Region> guards() const;

 private:
  Operand operand_;
};

struct Placement {
  int copies = 1;  // Of every tensor, for timing with cold caches.
  // Pointers get no more alignment than the problem declares. Otherwise 16 bytes mean 256, as from
  // an allocator.
  bool least_alignment = true;
};

class Trial {
 public:
  Trial(Device& device, Oracle& oracle, const Problem& problem, Placement placement = {});

  const Problem& problem() const { return problem_; }
  // Each of the schema's tensors, as the reference reads it: no call changes an input here.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Tensor& operator[](std::string_view name) const;
  // The outputs that have elements are numbered from 0.
  const Tensor& result(size_t output = 0) const {
    return operands_[outputs_.at(output).index].tensor();
  }
  CUdeviceptr expectations(size_t output = 0) const {
    return *expectations_.at(error_growth_).at(output);
  }
  // Without a workspace.
  Arguments arguments(int copy = 0) const;

  // The steps of check(), for callers that launch in their own way. They concern the first copy.
  void reset_result() const;
  void set_bound(const Candidate& candidate) const;
  Tally judge(const std::vector<Region>& guards = {}) const;

  Tally check(const Contender& contender) const;
  // What is wrong with the outputs that were last judged, in a few lines.
  std::string diagnose(const Tally& all) const;

 private:
  struct Output {
    size_t index;
    std::optional<Operand> start;  // What it holds before a call, unless that is poison.
    mutable Tally tally;
  };

  void fill(size_t index) const;
  void fill_saved() const;
  bool copy_saved(const Problem& first, const std::map<size_t, Tensor>& saved) const;

  Device& device_;
  Oracle& oracle_;
  Problem problem_;
  std::vector<Tensor> tensors_;
  std::vector<Operand> operands_;  // For each tensor.
  std::vector<Output> outputs_;
  // For each error growth that has been judged, and the one in force.
  mutable std::map<double, std::vector<Block>> expectations_;
  mutable double error_growth_ = 1;
};

}  // namespace warpwright::harness
