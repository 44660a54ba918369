// One operation of the runtime within a served call: planned once, and launched many times.
#pragma once

#include <warpwright/operation.h>

#include <optional>

#include "python/native/torch/tensor.hpp"

namespace warpwright::pytorch {

struct NamedTensor {
  const char* name;
  const Tensor& tensor;  // None is left out.
};

struct NamedScalar {
  const char* name;
  double value;
};

using Fields = std::initializer_list<ww_field>;
using Tensors = std::initializer_list<NamedTensor>;
using Scalars = std::initializer_list<NamedScalar>;

// Everything throws Left or StatusError.
class Step {
 public:
  // The tensors give the fields for their strides, alignments and presence. They must then be
  // exactly what the problem describes.
  Step(std::int32_t device, const char* operation, Fields fields, Tensors tensors, Scalars scalars);

  std::string_view family() const { return ww_plan_candidate(plan_.get())->family; }
  std::size_t workspace_bytes() const { return ww_plan_workspace_bytes(plan_.get()); }
  bool is_on_hopper() const { return is_on_hopper_; }

  // Whether it beat PyTorch's kernel, if a tuning file says.
  std::optional<bool> won_race() const;
  void record_race(double our_us, double pytorch_us, const char* path) const;

  // The tensors differ from the first ones only in their addresses.
  void launch(Tensors tensors, const Tensor& workspace) const;

 private:
  struct Slot {
    std::size_t index;  // Among the operation's tensors.
    bool is_written;
  };

  std::int32_t device_;
  std::unique_ptr<ww_plan, void (*)(ww_plan*)> plan_{nullptr, ww_plan_destroy};
  std::size_t tensor_count_ = 0;
  std::vector<std::optional<Slot>> slots_;  // Empty for a tensor that is not used.
  std::vector<ww_scalar> scalars_;
  bool is_on_hopper_ = false;
};

}  // namespace warpwright::pytorch
