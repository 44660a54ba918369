// What the served copies and arithmetic share: both walk several strided tensors in step.
#pragma once

#include "python/native/torch/tensor.hpp"

namespace warpwright::pytorch {

inline constexpr std::size_t most_sources = 4;  // Of strided_copy.

inline std::int64_t elements_of(const Layout& layout) {
  std::int64_t elements = 1;
  for (const std::int64_t extent : layout.shape) elements *= extent;
  return elements;
}

bool is_float_dtype(std::int32_t dtype);
// Whether both have no gaps, and their elements in the same order. `from` may have fewer axes.
bool are_dense_alike(const Layout& to, const Layout& from);

struct Axis {
  std::int64_t extent = 1, to_stride = 0;
  std::array<std::int64_t, most_sources> from_strides{};

  bool is_continued_by(const Axis& next) const {
    const auto continues = [&](std::int64_t own, std::int64_t its) { return its == extent * own; };
    return continues(to_stride, next.to_stride) &&
           std::ranges::equal(from_strides, next.from_strides, continues);
  }
};

// From the target's innermost. Axes that continue one another in every tensor become one. The
// sources have the target's rank.
std::vector<Axis> merged_axes(const Tensor& to, std::span<const Tensor> sources);
// Our operations take four axes.
void fill_up(std::vector<Axis>& axes);
// Whether every row starts and ends at a multiple of so many elements.
bool has_packets(const Tensor& view, std::int64_t packet);

}  // namespace warpwright::pytorch
