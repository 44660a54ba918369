// The emulator cannot reach the host's memory, so a step runs there on copies of its tensors.
#pragma once

#include <list>
#include <map>

#include "python/native/device.hpp"
#include "python/native/torch/tensor.hpp"

namespace warpwright::pytorch {

// In bytes past a multiple of 16. Weights that are mapped from a file may not even be aligned to
// their elements, but their copy on a device is.
std::uintptr_t skew_of(const Tensor& tensor);

// The copies keep the tensors' strides, alignments and overlaps, so that the runtime chooses, runs
// and refuses what it would on a GPU.
class Mirror {
 public:
  explicit Mirror(std::vector<const Tensor*> tensors);

  void* address_of(const Tensor& tensor) const;
  // Only the elements go back: another thread may own what lies between them.
  void copy_back(const Tensor& tensor) const;

 private:
  std::list<python::Memory> memories_;
  std::map<const void*, CUdeviceptr> addresses_;
};

}  // namespace warpwright::pytorch
