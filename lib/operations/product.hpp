// Convolutions that are matrix products as they lie in memory.
#pragma once

#include <optional>

#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"

namespace warpwright::runtime {

// The result is D, and the addend C.
struct PlainProduct {
  // In the order of the convolution's tensors.
  enum class Tensor : std::uint8_t { input, filter, output_gradient };

  GemmProblem problem;
  Tensor a, b;
};

// For a convolution with one group and no padding whose filter is one pixel, at a stride of 1, or
// covers the whole input. Empty for every other problem.
std::optional<PlainProduct> as_plain_product(const Problem& problem);

}  // namespace warpwright::runtime
