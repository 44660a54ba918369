// A convolution or a pooling as matrices whose elements are looked up in its tensors, so that one
// plain loop serves every pass and layout.
#pragma once

#include <optional>
#include <vector>

#include "harness/window.hpp"

namespace warpwright::harness {

// What a row or a column adds to an element's offset, and to its coordinates in the input.
// kernels/views.ptx knows this layout.
struct Place {
  int64_t offset = 0;
  std::array<int32_t, 4> coordinates = {};
};

// One image and one group of a tensor.
struct View {
  std::vector<Place> rows, columns;
  std::array<int32_t, 4> limits = {1, 1, 1, 1};  // Of the coordinates.
  int64_t image_stride = 0;
  int64_t group_stride = 0;

  // Empty if the element is padding.
  std::optional<int64_t> offset_of(size_t row, size_t column) const;
  View transposed() const { return {columns, rows, limits, image_stride, group_stride}; }
};

// For each image and group, D[i][j] gains the sum over t of A[i][t] B[j][t]. Elements of D may
// coincide, and then add up.
struct ConvolutionViews {
  explicit ConvolutionViews(const Window& window);

  View a, b, d;
};

// Each has a row for each window. The input has a column for each element of the window.
struct PoolingViews {
  explicit PoolingViews(const Window& window);

  View input, output;
};

}  // namespace warpwright::harness
