// Operands with chosen values, for tests whose reference is not the harness's.
#pragma once

#include <vector>

#include "harness/numbers.hpp"
#include "tests/gemm/fixture.hpp"

namespace warpwright::harness {

class Array {
 public:
  Array(int type, const std::vector<double>& values)
      : type_(type),
        count_(values.size()),
        block_(rig().device.memory().take(count_ * size_of(type))) {
    std::vector<unsigned char> bytes(count_ * size_of(type));
    for (size_t at = 0; at < count_; ++at) encode(type, values[at], &bytes[at * size_of(type)]);
    rig().device.upload(*block_, bytes.data(), bytes.size());
  }

  void* pointer() const { return reinterpret_cast<void*>(*block_); }

  std::vector<double> values() const {
    const auto bytes = rig().device.download<unsigned char>(*block_, count_ * size_of(type_));
    std::vector<double> all(count_);
    for (size_t at = 0; at < count_; ++at) all[at] = decode(type_, &bytes[at * size_of(type_)]);
    return all;
  }

 private:
  int type_;
  size_t count_;
  Block block_;
};

inline Arguments arguments_of(const Problem& problem, const Array& a, const Array& b,
                              const Array& d) {
  Arguments args(problem);
  args["a"] = a.pointer();
  args["b"] = b.pointer();
  args["d"] = d.pointer();
  return args;
}

inline void launch_and_wait(const Contender& contender, Arguments args) {
  const Workspace workspace(rig().device, contender.workspace_bytes);
  workspace.attach_to(args);
  contender.launch(args, rig().device.stream());
  rig().device.synchronize();
}

}  // namespace warpwright::harness
